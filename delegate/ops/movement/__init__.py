"""Ops that move values about and never compute with them."""
