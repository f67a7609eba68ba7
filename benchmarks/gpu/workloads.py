"""An acceptance workload on the GPU, and the ways in which PyTorch can run it."""

import copy
from functools import partial

import numpy as np
import torch

import tilestitch as ts
from tests.acceptance.workloads import WORKLOADS

from ..workloads import limits, peer_compile, peer_torch
from . import padded
from .measure import DEVICE, captured_for, compiled_for

TOLERANCE = 1e-3
#: In `peer_torch` these wait for a computed value, which no graph can hold.
WAITING = ("moe", "cholesky", "conjugate_gradient")


def is_array(value):
    return isinstance(value, np.ndarray)


def steers(value):
    return is_array(value) and value.dtype.kind == "i" and value.ndim == 1


class Workload:
    """Lengths stay on the host for all who loop over them; a graph of such a loop fixes them."""

    def __init__(self, name, small):
        workload = WORKLOADS[name]
        inputs = workload.inputs(np.random.default_rng(0), small)
        self.name = name
        self.originals = [torch.tensor(x, device=DEVICE) if is_array(x) else x for x in inputs]
        self.on_device = copy.deepcopy(self.originals)
        self.mixed = [x if steers(x) else y for x, y in zip(inputs, self.on_device, strict=True)]
        self.ours = partial(ts.jit(workload.function, dynamic=workload.dynamic), *self.mixed)

        plain = copy.deepcopy(inputs)
        result = workload.function(*plain)
        self.in_place = result is None
        self.want = plain[0] if self.in_place else result
        once = sum(x.nbytes for x in (*inputs, self.want) if is_array(x))
        moved = limits.WORK[name](*inputs).bytes if name in limits.WORK else 0
        self.least_bytes = moved or once

    def reset(self, turn=0):
        for arg, original in zip(self.on_device, self.originals, strict=True):
            if self.in_place and torch.is_tensor(arg):
                arg.copy_(original)

    def check(self, call):
        self.reset()
        result = call()
        got = (self.on_device[0] if self.in_place else result).cpu().numpy()
        defined = np.tril if self.name == "cholesky" else np.asarray
        np.testing.assert_allclose(defined(got), defined(self.want), TOLERANCE, TOLERANCE)

    def peers(self, mode):
        """Functions that make a call, by the name of its form."""
        calls = {}
        as_written = getattr(peer_compile if "compile" in mode else peer_torch, self.name, None)
        if as_written and not ("graphs" in mode and self.name in WAITING):
            tensors = (torch.from_numpy(x) if is_array(x) else x for x in self.mixed)
            calls[self.name] = partial(as_written, *tensors)
        if function := getattr(padded, self.name, None):
            calls[f"padded {self.name}"] = partial(compiled_for(mode, function), *self.on_device)
        return {name: partial(captured_for, mode, call) for name, call in calls.items()}
