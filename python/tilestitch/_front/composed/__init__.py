"""Functions and syntax of Python that are written in the language, and inlined like helpers."""

from tilestitch._front.composed import arrays, complex_math, scalars, sequences, tables

__all__ = ["arrays", "complex_math", "scalars", "sequences", "tables"]
