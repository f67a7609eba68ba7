"""An expert-parallel mixture of experts: each rank has its own tokens and its own experts.

mpirun -n 4 python examples/ranks/moe.py
"""

import numpy as np

import tilestitch as ts

TOP = 2


def expert(x, up, down):
    return ts.silu(x @ up.T) @ down.T


def route(x, router):
    """Each token's weights and experts."""
    return ts.topk(ts.softmax(x @ router.T), TOP)


def run_experts(rows, experts, up, down):
    """Sends each row through this rank's expert of that number."""
    out = np.empty_like(rows)
    for e in range(len(up)):
        mine = np.flatnonzero(experts == e)
        out[mine] = expert(rows[mine], up[e], down[e])
    return out


@ts.jit(dynamic={"x": 0})
def moe(group, x, router, up, down):
    weights, chosen = route(x, router)
    wanted = chosen.reshape(-1)
    homes = wanted // len(up)
    order = np.argsort(homes, kind="stable")
    counts = (homes[:, None] == np.arange(group.size)).sum(axis=0)

    rows, arrived = group.all_to_all(x[order // TOP], counts)
    experts, _ = group.all_to_all(wanted[order] % len(up), counts)
    returned, _ = group.all_to_all(run_experts(rows, experts, up, down), arrived)

    answers = np.empty_like(returned)
    answers[order] = returned
    return (answers.reshape(len(x), TOP, x.shape[1]) * weights[:, :, None]).sum(axis=1)


def in_one_process(x, router, up, down):
    weights, chosen = route(x, router)
    every = np.stack([expert(x, *pair) for pair in zip(up, down, strict=True)], axis=1)
    return (np.take_along_axis(every, chosen[:, :, None], 1) * weights[:, :, None]).sum(axis=1)


def main():
    group = ts.dist.Group()
    rng = np.random.default_rng(0)  # Every rank draws the same model, and keeps its experts.
    hidden, inner, each = 64, 128, 3
    router = rng.standard_normal((each * group.size, hidden), np.float32) * hidden**-0.5
    up = rng.standard_normal((len(router), inner, hidden), np.float32) * hidden**-0.5
    down = rng.standard_normal((len(router), hidden, inner), np.float32) * inner**-0.5
    own = slice(each * group.rank, each * (group.rank + 1))

    rng = np.random.default_rng(1 + group.rank)
    for tokens in (50 + 31 * group.rank, group.rank):
        x = rng.standard_normal((tokens, hidden), np.float32)
        got = moe(group, x, router, up[own], down[own])
        np.testing.assert_allclose(got, in_one_process(x, router, up, down), atol=1e-4)
    if group.rank == 0:
        print(f"The mixture of experts on {group.size} ranks agrees with NumPy.")


if __name__ == "__main__":
    main()
