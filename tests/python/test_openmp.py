"""An OpenMP runtime that binds the main thread, as PyTorch's does, costs us no processor."""

import ctypes.util
import json
import os

import pytest

from tilestitch import _core

CORES = sorted(os.sched_getaffinity(0))[:2]
LIST = ",".join(map(str, CORES))
GOMP = "import ctypes; ctypes.CDLL('libgomp.so.1')"
SCRIPT = """
import json, pathlib
{setup}
own = os.sched_getaffinity(0)
ts.jit(lambda x: np.exp(x).sum())(np.ones(1 << 22))
assert os.sched_getaffinity(0) == own
tasks = [int(task) for task in os.listdir("/proc/self/task")]
names = {{task: pathlib.Path(f"/proc/self/task/{{task}}/comm") for task in tasks}}
while sum(name.read_text() == "tilestitch\\n" for name in names.values()) < (
    ts._core.get_settings().run.threads - 1
):
    time.sleep(0.01)  # A worker names itself.
workers = [task for task in tasks if names[task].read_text() == "tilestitch\\n"]
print(json.dumps([sorted(os.sched_getaffinity(thread)) for thread in [0, *workers]]))
"""

pytestmark = pytest.mark.skipif(
    len(CORES) < 2 or _core.get_settings().run.threads < 2 or not ctypes.util.find_library("gomp"),
    reason="needs two processors and libgomp",
)


@pytest.fixture
def affinities(run, monkeypatch):
    """Those of the main thread and of each worker, in a process that `taskset` starts."""
    for name in ("TILESTITCH_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)

    def affinities(setup, cores=LIST, **variables):
        return json.loads(run(SCRIPT.format(setup=setup), ["taskset", "-c", cores], **variables))

    return affinities


@pytest.mark.parametrize(
    "binding", [{"OMP_PLACES": "threads"}, {"GOMP_CPU_AFFINITY": LIST}], ids=lambda b: min(b)
)
def test_workers_get_all_the_places(affinities, binding):
    assert affinities(GOMP, **binding) == [CORES[:1], CORES]


def test_with_pytorch(affinities):
    pytest.importorskip("torch")
    assert affinities("import torch", OMP_PROC_BIND="true", OMP_PLACES="threads")[1:] == [CORES]


def test_the_compiler_gets_them_too(affinities, compiler, tmp_path):
    compiler(f'taskset -cp $$ >> {tmp_path}/seen; exec $REAL "$@"')
    affinities(GOMP, OMP_PLACES="threads")
    seen = {line.split()[-1] for line in (tmp_path / "seen").read_text().splitlines()}
    assert seen == {LIST}


def test_a_narrower_affinity_of_the_users_holds(affinities):
    last = CORES[1]
    assert affinities(GOMP, str(last), OMP_PROC_BIND="true") == [[last]]
    assert len(affinities(GOMP, str(last), GOMP_CPU_AFFINITY=LIST)) == 1
    assert affinities(f"{GOMP}; os.sched_setaffinity(0, [{last}])", OMP_PLACES="threads") == [
        [last]
    ]
