"""What `delegate run` does with a model's outputs: it names their classes, and saves them."""
