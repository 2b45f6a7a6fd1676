"""Any convex problem as mathematics: its expressions, its Lagrange dual and its LaTeX."""
