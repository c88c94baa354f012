"""`delegate benchmark` as a library call, and the timing loops that it shares with the benchmark scripts."""
