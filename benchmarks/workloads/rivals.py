"""The implementations of a workload, checked, and called on arguments in a known state."""

import copy
import importlib
from functools import partial

import numpy as np

import tilestitch as ts
from tests.acceptance.workloads import WORKLOADS

from .. import timing
from .everyday import EVERYDAY
from .new_lengths import NEW_LENGTHS

PROGRAMS = WORKLOADS | EVERYDAY
PEERS = {
    "numpy": "NumPy",
    "torch": "PyTorch",
    "onednn": "PyTorch, oneDNN",
    "compile": "torch.compile",
    "frozen": "torch.compile, frozen",
    "numba": "Numba",
    "lapack": "LAPACK",
}
ON_TENSORS = ("torch", "onednn", "compile", "frozen")
OURS = "tilestitch"
TOLERANCE = 1e-3


class Rival:
    """One implementation of a workload. Rivals share their arguments, and so their memory."""

    def __init__(self, function, args, originals, *, change=None, tensors=False):
        self.args, self.originals = args, originals
        self.change, self.rng = change, np.random.default_rng(1)
        self.call = partial(function, *(as_tensors(args) if tensors else args))
        self.in_place = False
        self.first_call = None

    def outcome(self):
        """Makes the first call, and returns its result, or the argument that it updated."""
        results = []
        self.restore()
        self.first_call = timing.seconds(lambda: results.append(self.call()))
        self.in_place = results[0] is None
        return np.asarray(self.args[0] if self.in_place else results[0]).copy()

    def measure(self):
        if self.in_place:
            self.restore()
        if self.change:
            self.change(self.rng, *self.args)
        return timing.seconds(self.call)

    def restore(self):
        for arg, original in zip(self.args, self.originals, strict=True):
            if isinstance(arg, np.ndarray):
                np.copyto(arg, original)


def as_tensors(args):
    import torch

    torch.set_num_threads(timing.THREADS)
    return [torch.from_numpy(arg) if isinstance(arg, np.ndarray) else arg for arg in args]


def checked_rivals(name, peers):
    """Ours and each peer that has this workload, all shown to agree with the plain function."""
    name, change = NEW_LENGTHS.get(name, (name, None))
    workload = PROGRAMS[name]
    originals = workload.inputs(np.random.default_rng(0), False)
    rival = partial(Rival, args=copy.deepcopy(originals), originals=originals, change=change)
    plain = rival(workload.function)
    rivals = {OURS: rival(ts.jit(workload.function, dynamic=workload.dynamic))}
    for peer in peers:
        if peer != "numpy":
            module = importlib.import_module(f".peer_{peer}", __package__)
            if hasattr(module, name):
                rivals[peer] = rival(getattr(module, name), tensors=peer in ON_TENSORS)
    # A factorisation defines its lower triangle alone.
    defined = np.tril if name == "cholesky" else np.asarray
    want = defined(plain.outcome())
    for peer, each in rivals.items():
        timing.wait_until_idle()
        if not np.allclose(defined(each.outcome()), want, TOLERANCE, TOLERANCE):
            raise SystemExit(f"{name}: the result of {peer} differs from NumPy's")
    return rivals | ({"numpy": plain} if "numpy" in peers else {})
