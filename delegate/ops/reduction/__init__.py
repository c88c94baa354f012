"""Ops that combine or order the values along axes."""
