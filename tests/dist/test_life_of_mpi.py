"""How MPI was started, and what it finds when it ends."""

import subprocess
import sys

import pytest
from launching import mpirun, needs_mpi

pytestmark = needs_mpi

# Through MPI's profiling interface. Open MPI forgives what MPICH aborts on.
AUDIT = """
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static atomic_int freed, unlocked, inside, overlaps;
int MPI_Win_free(MPI_Win* window) { return ++freed, PMPI_Win_free(window); }
int MPI_Win_unlock_all(MPI_Win window) { return ++unlocked, PMPI_Win_unlock_all(window); }
int MPI_Win_sync(MPI_Win window) {
  overlaps += ++inside > 1;
  usleep(50);
  --inside;
  return PMPI_Win_sync(window);
}
int MPI_Finalize(void) {
  const int result = PMPI_Finalize();
  printf("freed %d, unlocked %d, overlaps %d;", freed, unlocked, overlaps);
  return result;
}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    audit = tmp_path_factory.mktemp("audit") / "audit.so"
    command = ["mpicc", "-shared", "-fPIC", "-o", audit, "-xc", "-"]
    subprocess.run(command, input=AUDIT, text=True, check=True)

    def run(code, **variables):
        python = (sys.executable, "-c", "import threading, tilestitch as ts\n" + code)
        return mpirun(2, "env", f"LD_PRELOAD={audit}", *python, loopback=True, **variables).stdout

    return run


def test_mpi_ends_with_no_window_open(run):
    code = """
kept, held = ts.dist.Group(ranks_per_node=1), ts.dist.Group()
ts.dist.Group(ranks_per_node=1).all_reduce(1)
ts.dist.Group().close()
array = held.zeros(1)
held.close()
"""
    assert run(code).count("freed 6, unlocked 2,") == 2


def test_threads_take_turns_in_mpi(run):
    code = """
def use(group):
    sums.append(sum(group.all_reduce(step) for step in range(20)))
groups, sums = [ts.dist.Group(ranks_per_node=1) for _ in range(2)], []
threads = [threading.Thread(target=use, args=[group]) for group in groups]
for step in (threading.Thread.start, threading.Thread.join):
    list(map(step, threads))
assert sums == [380, 380]
"""
    assert run(code).count("overlaps 0;") == 2


def test_only_the_first_thread_may_call_a_funneled_mpi(run):
    code = """
near, far = ts.dist.Group(), ts.dist.Group(ranks_per_node=1)
total = ts.jit(lambda group: group.all_reduce(1))
def use():
    with ts.options(interpret=True):
        print(f"within a node: {total(near)};", end="")
        for call in (lambda: total(far), lambda: near.all_reduce(1), near.close, ts.dist.Group):
            try:
                call()
            except RuntimeError as error:
                print(error, end="")
thread = threading.Thread(target=use)
thread.start()
thread.join()
assert near.all_reduce(1) == far.all_reduce(1) == 2
"""
    printed = run(code, MPI4PY_RC_THREAD_LEVEL="funneled")
    assert printed.count("within a node: 2;") == 2
    assert printed.count("at MPI_THREAD_FUNNELED, only the thread that started MPI") == 8
