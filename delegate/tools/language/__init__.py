"""Timing and checking a language model as it is used: a prefill and then decoding, over one cache."""
