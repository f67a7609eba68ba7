"""Calls one implementation of a workload, on arguments in a known state."""

from functools import partial

import numpy as np

from .. import timing


class Rival:
    """One implementation of a workload. Rivals share their arguments, and so their memory."""

    def __init__(self, function, args, originals, *, tensors=False):
        self.args, self.originals = args, originals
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
        return timing.seconds(self.call)

    def restore(self):
        for arg, original in zip(self.args, self.originals, strict=True):
            if isinstance(arg, np.ndarray):
                np.copyto(arg, original)


def as_tensors(args):
    import torch

    torch.set_num_threads(timing.THREADS)
    return [torch.from_numpy(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
