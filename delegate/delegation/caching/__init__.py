"""What is kept on disk so that a second process compiles nothing."""
