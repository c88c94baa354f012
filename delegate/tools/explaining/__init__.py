"""`delegate explain` as a library call, and its results as tables and as an HTML page."""
