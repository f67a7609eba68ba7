"""A projection of `bfloat16` activations, which the tensor cores compute."""

from functools import partial

import torch

import tilestitch as ts

from .measure import DEVICE, captured_for, compiled_for

#: Of the result's norm. Both sides round it to 8 bits.
TOLERANCE = 0.01


def project(x, w):
    return x @ w.T


class Product:
    def __init__(self, rows, small):
        inputs, outputs = (128, 192) if small else (4096, 4096)
        torch.manual_seed(0)
        self.x, self.w = (torch.randn(n, inputs, device=DEVICE).bfloat16() for n in (rows, outputs))
        self.least_bytes = self.x.nbytes + self.w.nbytes + 2 * rows * outputs
        self.want = project(self.x.float(), self.w.float())
        self.ours = partial(ts.jit(project, dynamic={"x": 0}), self.x, self.w)

    def reset(self, turn):
        """It writes no argument."""

    def check(self, call):
        error = (call().float() - self.want).norm() / self.want.norm()
        assert error < TOLERANCE, f"the product is off by {error:.1%}"

    def peers(self, mode):
        call = partial(compiled_for(mode, project), self.x, self.w)
        return {"product": partial(captured_for, mode, call)}
