"""Changes a ragged workload's lengths in place, and leaves its work about the same.

With the same arguments at every call, Tilestitch would replay one recorded graph.
"""

import numpy as np


def paged_decode(rng, q, keys, values, table, lengths):
    """Each sequence ends somewhere else in its last page."""
    page = keys.shape[2]
    lengths[:] = (lengths - 1) // page * page + rng.integers(1, page + 1, len(lengths))


def ragged_prefill(rng, q, k, v, starts):
    starts[1:] = np.cumsum(rng.permutation(np.diff(starts)))


def moe(rng, x, *weights):
    """Other tokens go to other experts."""
    rng.standard_normal(dtype=x.dtype, out=x)


#: A row's name, and its workload's and the change.
NEW_LENGTHS = {f"{f.__name__}+new": (f.__name__, f) for f in (paged_decode, ragged_prefill, moe)}
