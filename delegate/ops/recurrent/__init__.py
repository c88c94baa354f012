"""Ops that keep state in variable tensors from one step, and one invoke, to the next."""
