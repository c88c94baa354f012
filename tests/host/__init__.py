"""The bridge to a real interpreter. These tests run with each host that tests/support/hosts.py names."""
