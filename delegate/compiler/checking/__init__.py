"""What a plan's launches ought to compute, worked out in NumPy, so that a driver's build of them can be checked."""
