"""What each kind of SVM means, in NumPy alone: its certificate, its units and its recovery.

A formulation states a model for CVXPY, and `fit` solves one by its structure. Neither is needed
to judge an answer.
"""
