"""Thirty programs in the styles of libraries that use Numba, as their authors would write them.

None should be under 0.9x the better of Numba and parallel Numba, and their geometric mean should be
2.5x.
"""

from . import estimators, graphs, images, particles, series, signals, sparse

CASES = [
    case
    for module in (signals, series, graphs, sparse, particles, images, estimators)
    for case in module.CASES
]
