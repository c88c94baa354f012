"""Run every CPU comparison: `python benchmarks [the arguments of peers.py]`."""

import sys

import interfaces
import layers
import peers
import startup

status = peers.main()
for compare in (lambda: layers.main([]), interfaces.main, lambda: startup.main([])):
    print()
    compare()
sys.exit(status)
