"""The built-in SVMs, in NumPy alone: each one's program, certificate, scaling and solution.

A formulation writes one of these for CVXPY, and `fit` solves one with the engine. Certifying an
answer needs neither.
"""
