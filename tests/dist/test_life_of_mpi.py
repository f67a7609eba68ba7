"""How MPI was started, and what it finds when it ends."""

import re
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

static atomic_int freed, inside, overlaps, unreceived;
int sent;
int MPI_Win_free(MPI_Win* window) { return ++freed, PMPI_Win_free(window); }
int MPI_Isend(const void* data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm group,
              MPI_Request* request) {
  overlaps += ++inside > 1;
  usleep(50);
  --inside, ++sent, ++unreceived;
  return PMPI_Isend(data, count, type, peer, tag, group, request);
}
int MPI_Imrecv(void* data, int count, MPI_Datatype type, MPI_Message* message, MPI_Request* request) {
  return --unreceived, PMPI_Imrecv(data, count, type, message, request);
}
int MPI_Finalize(void) {
  const int result = PMPI_Finalize();
  printf("freed %d, overlaps %d; unreceived %d;", freed, overlaps, unreceived);
  return result;
}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    audit = tmp_path_factory.mktemp("audit") / "audit.so"
    command = ["mpicc", "-shared", "-fPIC", "-o", audit, "-xc", "-"]
    subprocess.run(command, input=AUDIT, text=True, check=True)

    def run(code, ranks=2, **variables):
        python = (sys.executable, "-c", "import threading, tilestitch as ts\n" + code)
        return mpirun(ranks, "env", f"LD_PRELOAD={audit}", *python, loopback=True, **variables).stdout

    return run


def test_mpi_ends_with_no_window_open(run):
    code = """
kept, held = ts.dist.Group(ranks_per_node=1), ts.dist.Group()
ts.dist.Group(ranks_per_node=1).all_reduce(1)
ts.dist.Group().close()
array = held.zeros(1)
held.close()
"""
    printed = run(code)
    assert printed.count("freed 4,") == 2
    assert sum(map(int, re.findall(r"unreceived (-?\d+)", printed))) == 0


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


@pytest.mark.parametrize(("ranks", "steps"), [(2, 1), (5, 3), (8, 3)])
def test_small_collectives_take_a_logarithm_of_messages(run, ranks, steps):
    """One for each step of the collective, and of the closing agreement. A rank that waits for long
    sends more, so the least of many calls counts."""
    code = """
import ctypes
import numpy as np
group, sent = ts.dist.Group(ranks_per_node=1), ctypes.c_int.in_dll(ctypes.CDLL(None), "sent")
x, fewest = np.arange(3.0 * group.size), []
for name in ("all_reduce", "all_gather", "reduce_scatter", "broadcast"):
    method, counts = getattr(group, name), []
    compiled = ts.jit(lambda x: method(x))
    for _ in range(20):
        before = sent.value
        with ts.options(interpret=True):
            got = compiled(x + group.rank)
        counts.append(sent.value - before)
    assert (got == method(x + group.rank)).all()
    fewest.append(min(counts))
print(f"sent {fewest};", end="")
"""
    assert run(code, ranks).count(f"sent {[2 * steps] * 4};") == ranks
