"""Heat flow on a plate that is cut into bands of rows, with halo exchange.

mpirun -n 3 python examples/ranks/heat.py
"""

import numpy as np

import tilestitch as ts


def relax(a, b):
    b[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])


@ts.jit
def heat(group, a, b, steps):
    """`a` and `b` are symmetric bands, whose first and last rows are the neighbours'.

    Only the tiles at a band's edges wait, so the inner ones run ahead. A neighbour sends its row of
    one step only after it has read ours of the step before, so with two arrays each signal also
    says that the other array's halo is free.
    """
    above, below = group.rank - 1, group.rank + 1
    for step in range(steps):
        relax(a, b)
        if above >= 0:
            group.put(b[-1], b[1], above)
            group.signal("halo", above, a[0])
        if below < group.size:
            group.put(b[0], b[-2], below)
            group.signal("halo", below, a[-1])
        if above >= 0:
            group.wait_until("halo", step + 1, b[0], source=above)
        if below < group.size:
            group.wait_until("halo", step + 1, b[-1], source=below)
        a, b = b, a
    return a


def main():
    group = ts.dist.Group()
    rows, columns, steps = 200, 700, 25
    plate = np.random.default_rng(0).random((rows * group.size + 2, columns), np.float32)
    a, b = (group.zeros((rows + 2, columns), np.float32) for _ in range(2))
    a[...] = b[...] = plate[rows * group.rank :][: rows + 2]

    got = group.all_gather(heat(group, a, b, steps)[1:-1])

    spare = plate.copy()
    for _ in range(steps):
        relax(plate, spare)
        plate, spare = spare, plate
    np.testing.assert_allclose(got, plate[1:-1], rtol=1e-5)
    if group.rank == 0:
        print(f"Heat on {group.size} ranks agrees with NumPy.")


if __name__ == "__main__":
    main()
