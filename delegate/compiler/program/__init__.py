"""Putting steps together as a program for a CPU or a GPU: the stages in which the two differ."""
