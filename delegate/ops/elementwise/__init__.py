"""Ops that compute each value from the values at its own position."""
