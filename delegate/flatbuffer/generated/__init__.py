"""Bindings that schema/regenerate.sh writes. Do not edit them."""
