"""The methods for explicit features: an augmented Lagrangian, and coordinate descent for text.

The calls go `augmented_lagrangian` → `smoothed_primal` → `hessian`.
"""
