"""Bound the optimum of any problem by weak duality."""
