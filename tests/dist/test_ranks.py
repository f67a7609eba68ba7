"""Runs the tests of `on_ranks` on each number of ranks, and each way of moving data."""

import sys
from pathlib import Path

import pytest
from launching import mpirun, needs_mpi

CHECKS = sorted(Path(__file__).with_name("on_ranks").glob("check_*.py"))
SHAPES = [(ranks, per_node) for ranks in (1, 2, 3, 4) for per_node in (None, 1)] + [(4, 2)]


@needs_mpi
@pytest.mark.parametrize(("ranks", "per_node"), SHAPES)
def test_on_ranks(ranks, per_node):
    done = mpirun(
        ranks,
        *(sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *CHECKS),
        loopback=per_node is not None,
        RANKS_PER_NODE=str(per_node or ""),
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    assert done.stdout.count(" passed") == ranks, done.stdout
