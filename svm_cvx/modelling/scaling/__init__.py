"""Centre and scale a problem for the solver, and undo that on its answer."""
