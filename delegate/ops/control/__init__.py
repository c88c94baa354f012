"""Ops that call subgraphs or use resources."""
