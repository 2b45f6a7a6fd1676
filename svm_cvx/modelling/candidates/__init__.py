"""Judge anybody's answer: to a known model by its own bounds, and to any statement by its dual."""
