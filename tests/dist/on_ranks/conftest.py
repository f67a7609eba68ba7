"""Every rank runs these tests, in step. `test_ranks.py` starts them."""

import functools
import importlib.util
import os
import sys
import tempfile
from pathlib import Path

import pytest

import tilestitch as ts

if path := os.environ.get("MPI_MODULE"):  # A build for another MPI.
    spec = importlib.util.spec_from_file_location("tilestitch._mpi", path)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


@pytest.fixture(scope="session")
def new_group():
    per_node = int(os.environ.get("RANKS_PER_NODE") or 0) or None
    return functools.partial(ts.dist.Group, ranks_per_node=per_node)


@pytest.fixture(scope="session")
def group(new_group):
    return new_group()


@pytest.fixture(scope="session")
def world(group):
    """The group comes first, because it starts MPI."""
    from mpi4py import MPI

    return MPI.COMM_WORLD


@pytest.fixture
def several(group):
    if group.size == 1:
        pytest.skip("it takes two ranks")


@pytest.fixture
def own_folder():
    """The ranks would race to clear away pytest's old folders."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture(
    params=[
        {},
        {"grain": 7, "threads": 3, "window": 2, "verify": True},
        {"interpret": True},
    ],
    ids=["default", "fine", "interpreted"],
)
def mode(request):
    with ts.options(**request.param):
        yield request.param
