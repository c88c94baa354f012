"""The cells, gates and weights that the recurrent ops are built from."""
