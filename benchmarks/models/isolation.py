"""Runs a peer in a process of its own, so that its crash ends only its own figures."""

import ctypes
import math
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from .. import timing

_engine = None


class CrashError(Exception):
    pass


def prepare_process():
    import torch
    import transformers

    from .. import torch_build

    timing.keep_freed_memory()
    if torch_build.VARIABLE not in os.environ:
        torch_build.choose()
    torch.set_num_threads(timing.THREADS)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def _apply(make, arguments, function):
    global _engine
    if _engine is None:
        _engine = make(*arguments)
        ctypes.CDLL(None).malloc_trim(0)  # What loading has freed would stay with the process.
    result = function(_engine)
    timing.wait_until_idle()
    return result


class Isolated:
    """`make(*arguments)` gives the engine, in the other process."""

    def __init__(self, name, make, *arguments, prepare=prepare_process):
        self._name, self._recipe, self._has_crashed = name, (make, arguments), False
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), prepare)

    def close(self):
        self._process.shutdown()

    def apply(self, function):
        """`function(engine)`. It is run, and so timed, in that process."""
        try:
            return self._process.submit(_apply, *self._recipe, function).result()
        except BrokenProcessPool:
            if not self._has_crashed:
                print(f"{self._name} has crashed, and is left out.", file=sys.stderr)
            self._has_crashed = True
            raise CrashError(self._name) from None


def unless_crashed(function, engine):
    """`function(engine)`, wherever the engine is, or NaN."""
    try:
        return engine.apply(function) if isinstance(engine, Isolated) else function(engine)
    except CrashError:
        return math.nan
