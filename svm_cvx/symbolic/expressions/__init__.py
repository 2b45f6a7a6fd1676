"""One description of a statement, from which its dual, its LaTeX and its numbers all follow.

`reading` turns CVXPY expressions into the form in `expressions`, `stating` turns them back, and
`numbers` evaluates them in NumPy.
"""
