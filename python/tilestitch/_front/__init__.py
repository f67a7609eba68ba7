"""The front end: it walks the source of a function, and calls the C++ builder."""
