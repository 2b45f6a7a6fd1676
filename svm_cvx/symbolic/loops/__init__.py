"""Vectorise what a Python loop wrote, from CVXPY to CVXPY, before the problem is read.

`patterns` finds the expressions that one line of a loop made, and `stacking` writes them as one.
`sums` and `vectoriser` apply that to sums and to constraints, and `spot_check` compares the result
with the originals. Whatever cannot be vectorised stays as it was written. `families` carries an
answer back to the caller's own objects.
"""
