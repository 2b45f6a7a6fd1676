"""Certify anybody's answer: to a built-in model by its bounds, and to any other by its dual."""
