"""The programs to differentiate, as plain NumPy. Each returns a scalar."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.acceptance import workloads
from tests.acceptance.workloads import F32, WORKLOADS, normal


def squared(function):
    def loss(*args):
        result = function(*args)
        return np.sum(result * result)

    return loss


def heat(a, b, steps):
    workloads.heat(a, b, steps)
    return np.sum(a * a)


def cholesky(a):
    workloads.cholesky(a)
    return np.sum(np.tril(a) ** 2)


def stencil(start, rate, steps):
    """Diffusion at a rate that depends on the place."""
    u = start.copy()
    for _ in range(steps):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += rate * (around - 4 * u[1:-1, 1:-1])
    return np.sum(u * u)


def soft_warp(x, y):
    """Soft dynamic time warping, summed over a batch of pairs."""
    total = 0.0
    for b in range(len(x)):
        r = np.full((x.shape[1] + 1, y.shape[1] + 1), 1e9)
        r[0, 0] = 0
        for i in range(x.shape[1]):
            for j in range(y.shape[1]):
                p, q, s = r[i, j], r[i, j + 1], r[i + 1, j]
                low = min(p, q, s)
                weight = np.exp(low - p) + np.exp(low - q) + np.exp(low - s)
                r[i + 1, j + 1] = (x[b, i] - y[b, j]) ** 2 + low - np.log(weight)
        total += r[-1, -1]
    return total


def mlp(x, first, second, third):
    y = np.maximum(np.maximum(x @ first.T, 0) @ second.T, 0) @ third.T
    return np.sum(y * y)


@dataclass(frozen=True)
class Program:
    loss: Callable
    inputs: Callable
    target: float | None = None  # The speed-up over the best peer, if there are peers.


def _of_workload(name, loss=None, target=None):
    workload = WORKLOADS[name]
    return Program(
        loss or squared(workload.function), lambda rng: workload.inputs(rng, False), target
    )


def _stencil_inputs(rng):
    return normal(rng, 256, 256), rng.uniform(0.05, 0.2, (254, 254)).astype(F32), 200


def _mlp_inputs(rng):
    return normal(rng, 512, 1024), *(normal(rng, 1024, 1024, scale=1 / 32) for _ in range(3))


_TARGETS = {"ragged_prefill": 1.5, "moe": 1.5, "delta_rule": 3}
_LOSSES = {"heat": heat, "cholesky": cholesky}
PROGRAMS = {
    **{name: _of_workload(name, _LOSSES.get(name), _TARGETS.get(name)) for name in WORKLOADS},
    "stencil": Program(stencil, _stencil_inputs, target=3),
    "soft_warp": Program(soft_warp, lambda rng: tuple(rng.normal(size=(2, 8, 256))), target=3),
    "mlp": Program(mlp, _mlp_inputs, target=0.9),
}
