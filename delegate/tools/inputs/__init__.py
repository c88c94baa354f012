"""Arrays for a model's inputs: from pictures, from NumPy files, or seeded noise."""
