"""A CPU program: one launch, in which worker threads take tasks from a table."""
