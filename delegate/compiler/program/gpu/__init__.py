"""A GPU program: a sequence of launches."""
