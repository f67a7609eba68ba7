"""Runs the tests of `on_ranks` on each number of ranks, and each way of moving data."""

import os
import sys
from pathlib import Path

import pytest
from launching import mpirun, needs_mpi

CHECKS = sorted(Path(__file__).with_name("on_ranks").glob("check_*.py"))
SHAPES = [(ranks, per_node) for ranks in (1, 2, 3, 4) for per_node in (None, 1)] + [(4, 2)]


# The build makes it where MPICH is installed beside the default MPI.
ON_MPICH = sorted(Path(os.environ.get("TILESTITCH_BUILD_DIR", "build")).glob("mpich/_mpi*.so"))


def run_checks(ranks, per_node, **options):
    done = mpirun(
        ranks,
        *(sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *CHECKS),
        loopback=per_node is not None,
        RANKS_PER_NODE=str(per_node or ""),
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
        **options,
    )
    assert done.stdout.count(" passed") == ranks, done.stdout


@needs_mpi
@pytest.mark.parametrize(("ranks", "per_node"), SHAPES)
def test_on_ranks(ranks, per_node):
    run_checks(ranks, per_node)


@needs_mpi
@pytest.mark.skipif(not ON_MPICH, reason="MPICH is not installed as a second MPI")
@pytest.mark.parametrize("per_node", [None, 1])
def test_on_mpich(per_node):
    """On two ranks, since MPICH's own waits never yield their processor."""
    module = ON_MPICH[0].resolve()
    variables = {"MPI_MODULE": str(module), "LD_LIBRARY_PATH": str(module.parent)}
    run_checks(2, per_node, launcher="mpirun.mpich", MPI4PY_MPIABI="mpich", **variables)
