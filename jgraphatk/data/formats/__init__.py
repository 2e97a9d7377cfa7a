"""Formats that a library parses: named arrays, JSON, and the graph formats of NetworkX."""
