"""What to draw, in plain Python: initializers, layouts, fans and keys."""
