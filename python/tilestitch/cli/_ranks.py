"""What a command does differently under `mpirun`."""

import json
import os
import zlib
from collections.abc import Callable
from typing import TypeVar

import numpy as np

import tilestitch as ts
from tilestitch import _core
from tilestitch._ranks.group import report

T = TypeVar("T")

#: Open MPI's, and that of MPICH and Slurm.
SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
#: One rank may download or compile for a long time while the others wait.
TIMEOUT = 600.0


def join() -> ts.dist.Group | None:
    """All the ranks, if there are several."""
    if all(os.environ.get(name, "1") == "1" for name in SIZE_VARIABLES):
        return None
    try:
        return ts.dist.Group(window_bytes=0, timeout=TIMEOUT)
    except ImportError as error:
        raise RuntimeError(str(error)) from None


def from_first(group: ts.dist.Group, read: Callable[[], T]) -> T:
    """What `read` gives on rank 0, which alone has standard input. It must suit JSON."""
    try:
        text = json.dumps(read()).encode() if group.rank == 0 else b""
    except (OSError, ValueError) as error:
        report([group], error)
        raise
    padded = np.frombuffer(text.ljust(group.broadcast(len(text))), np.uint8)
    value: T = json.loads(group.broadcast(padded).tobytes())
    return value


def share_of_threads(group: ts.dist.Group) -> int:
    """Ranks that may run on the same processors divide them, unless a variable sets the threads."""
    where = zlib.crc32(repr((os.uname().nodename, sorted(os.sched_getaffinity(0)))).encode())
    neighbours = int((group.all_gather(where) == where).sum())
    threads: int = _core.get_settings().run.threads
    is_set = any(map(os.environ.get, ("TILESTITCH_NUM_THREADS", "OMP_NUM_THREADS")))
    return threads if is_set else max(1, threads // neighbours)
