"""Loads MPI, or says what is missing."""

import functools
import importlib
import sys
from typing import Any

_INSTALL_MPI = "install Open MPI or MPICH, such as Debian's libopenmpi-dev and openmpi-bin"


@functools.cache
def load() -> tuple[Any, Any]:
    """`mpi4py.MPI`, which starts MPI, and Tilestitch's own module that uses it."""
    try:
        native = importlib.import_module("tilestitch._mpi")
    except ModuleNotFoundError:
        raise ImportError(
            f"ts.dist needs MPI, and Tilestitch was built without it: {_INSTALL_MPI}, and then "
            "install Tilestitch again, with its `mpi` extra and pip's --no-cache-dir"
        ) from None
    except ImportError as error:
        raise ImportError(f"ts.dist cannot load MPI ({error}): {_INSTALL_MPI}") from None
    try:
        mpi4py = importlib.import_module("mpi4py")
    except ImportError:
        raise ImportError("ts.dist needs mpi4py: pip install 'tilestitch[mpi]'") from None
    if "mpi4py.MPI" not in sys.modules and mpi4py.rc.thread_level == "multiple":
        # At mpi4py's default level, every call of MPI takes a lock.
        mpi4py.rc.thread_level = "serialized"
    mpi = importlib.import_module("mpi4py.MPI")
    ours, theirs = native.library_version(), mpi.Get_library_version().rstrip("\0")
    if ours != theirs:
        raise ImportError(
            f"Tilestitch was built with {_name(ours)}, but mpi4py uses {_name(theirs)}; "
            "install one of them again, so that both use one MPI"
        )
    return mpi, native


def _name(version: str) -> str:
    return " ".join(version.partition(",")[0].partition("\n")[0].split())
