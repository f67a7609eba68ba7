"""Starts commands under `mpirun`."""

import importlib.util
import os
import shutil
import subprocess

import pytest

_HAS_MPI = shutil.which("mpirun") and all(
    importlib.util.find_spec(name) for name in ("mpi4py", "tilestitch._mpi")
)
# CI sets the variable, so that a missing MPI fails there.
needs_mpi = pytest.mark.skipif(
    not _HAS_MPI and "TILESTITCH_REQUIRE_MPI" not in os.environ, reason="MPI is not installed"
)

# Other MPIs ignore Open MPI's variables.
ANYWHERE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "TILESTITCH_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
OVER_LOOPBACK = {
    "OMPI_MCA_btl": "tcp,self",
    "OMPI_MCA_btl_tcp_if_include": "lo",
}


def mpirun(ranks, *command, launcher="mpirun", loopback=False, stdin="", check=True, **variables):
    """Gives the finished process, with its two streams as text."""
    environment = os.environ | ANYWHERE | (OVER_LOOPBACK if loopback else {}) | variables
    # mpirun ends its ranks when it is told to end, but not when it is killed.
    arguments = ["timeout", "--kill-after=10", "400", launcher, "-n", ranks, *command]
    done = subprocess.run(
        list(map(str, arguments)), env=environment, input=stdin, capture_output=True, text=True
    )
    assert done.returncode != 124, f"it hung\n{done.stdout}{done.stderr}"
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done
