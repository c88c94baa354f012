"""The plain data that the stages of the compiler pass to one another."""
