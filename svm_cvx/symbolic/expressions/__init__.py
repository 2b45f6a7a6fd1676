"""One description of a problem, from which its dual, its LaTeX and its numbers all follow.

`reader` turns CVXPY expressions into the form in `terms`, `writer` turns them back, and
`evaluator` computes them in NumPy.
"""
