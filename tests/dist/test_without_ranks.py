"""What `ts.dist` does in a process that `mpirun` did not start, or that has no MPI."""

import importlib.util
import subprocess
import sys

import pytest
from launching import ANYWHERE, needs_mpi


def run(code, **variables):
    done = subprocess.run(
        [
            "env",
            *(f"{k}={v}" for k, v in (ANYWHERE | variables).items()),
            sys.executable,
            "-c",
            code,
        ],
        capture_output=True,
        text=True,
        timeout=100,
    )
    return done.stdout + done.stderr


def test_importing_loads_no_mpi():
    code = (
        "import tilestitch.dist, tilestitch.cli; print('libmpi' in open('/proc/self/maps').read())"
    )
    assert run(code) == "False\n"


@pytest.mark.parametrize(
    ("missing", "advice"),
    [
        ("tilestitch._mpi", "built without it: install Open MPI or MPICH"),
        pytest.param("mpi4py", "pip install 'tilestitch[mpi]'", marks=needs_mpi),
    ],
)
def test_it_says_what_to_install(missing, advice):
    hide = f"import sys; sys.modules[{missing!r}] = None; import tilestitch as ts; "
    assert advice in run(hide + "ts.dist.Group()")


@needs_mpi
def test_a_lone_process_is_a_group_of_one():
    code = "import tilestitch as ts; g = ts.dist.Group(); print(g.size, g.all_reduce(2.5))"
    assert run(code) == "1 2.5\n"


@needs_mpi
def test_after_mpi_has_ended():
    code = "import tilestitch as ts; g = ts.dist.Group(); from mpi4py import MPI; MPI.Finalize(); "
    assert "MPI has been finalized" in run(code + "g.close(); g.all_reduce(1)")


@needs_mpi
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_a_tensor_gives_a_tensor():
    code = "import torch, tilestitch as ts; x = torch.ones(1, dtype=torch.bfloat16); "
    assert (
        run(code + "print(ts.dist.Group().all_reduce(x))") == "tensor([1.], dtype=torch.bfloat16)\n"
    )
