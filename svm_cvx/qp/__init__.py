"""The standard quadratic program: its bounds, its active sets, and the known models it serves."""
