"""Functions of NumPy and Python that are written in the language, and inlined like helpers."""

from tilestitch._front.composed import arrays, numerics, scalars

__all__ = ["arrays", "numerics", "scalars"]
