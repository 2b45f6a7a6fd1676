"""The standard quadratic program of the SVM: its certificate, its refinement and its solvers.

Start at `program`. `models` maps each built-in SVM to that program, `engine` solves it, and `path`
follows its solution in C. Nothing here imports CVXPY.
"""
