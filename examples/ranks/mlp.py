"""A tensor-parallel MLP: each rank holds a slice of the hidden units.

mpirun -n 2 python examples/ranks/mlp.py
"""

import numpy as np

import tilestitch as ts


def swiglu(x, gate, up, down):
    return (ts.silu(x @ gate.T) * (x @ up.T)) @ down.T


@ts.jit(dynamic={"x": 0})
def mlp(group, x, gate, up, down):
    """Tiles of the sum leave while the later tiles of the last product are computed."""
    return group.all_reduce(swiglu(x, gate, up, down))


def main():
    group = ts.dist.Group()
    rng = np.random.default_rng(0)  # Every rank draws the same model, and keeps its slice.
    hidden, inner = 256, 768
    gate, up = rng.standard_normal((2, inner, hidden), np.float32) * hidden**-0.5
    down = rng.standard_normal((hidden, inner), np.float32) * inner**-0.5
    own = slice(inner * group.rank // group.size, inner * (group.rank + 1) // group.size)
    weights = [ts.constant(part) for part in (gate[own], up[own], down[:, own])]

    for tokens in (1, 37, 300):
        x = rng.standard_normal((tokens, hidden), np.float32)
        np.testing.assert_allclose(mlp(group, x, *weights), swiglu(x, gate, up, down), atol=1e-4)
    if group.rank == 0:
        print(f"The MLP on {group.size} ranks agrees with NumPy.")


if __name__ == "__main__":
    main()
