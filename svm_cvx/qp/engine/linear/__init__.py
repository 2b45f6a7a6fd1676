"""The method for explicit features: an augmented Lagrangian, solved by Newton steps."""
