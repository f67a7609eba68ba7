"""Reads a trace, and makes reports, graphs and predictions from it."""
