"""The methods for LIBLINEAR's problems, which `qp.liblinear` states and certifies.

`driver` starts with coordinate `descent`, and passes to Newton's method where that is slow:
`multipliers` for the L2 penalty, and `l1` for the other.
"""
