"""What the tests share: ways to run a model, and the comparison with LiteRT."""
