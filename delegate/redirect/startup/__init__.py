"""The folder that goes on PYTHONPATH. Its modules are imported by their bare names, by whichever Python starts."""
