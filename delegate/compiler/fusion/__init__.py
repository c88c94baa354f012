"""Rewrites of lowered steps: merging them, and storing halves between them."""
