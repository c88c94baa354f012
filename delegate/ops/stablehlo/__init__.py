"""The ops of StableHLO that LiteRT runs."""
