"""Rewrites of lowered steps: merging them, storing halves, and updating buffers in place."""
