"""From routines to a program: their order, their workers or launches, and their memory."""
