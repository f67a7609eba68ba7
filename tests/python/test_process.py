"""Living in someone else's process: forks, threads, exits, signals and long runs."""

import ast
import gc
import linecache
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilestitch as ts

ROW_SUMS = """
@ts.jit(dynamic={"x": 0})
def row_sums(x):
    return (x * 2).sum(axis=1)

def check(n=20000):
    with ts.options(threads=3):
        return int(row_sums(np.ones((n, 64))).sum()) // (128 * n)
"""
# A process that a shell starts in the background inherits SIGINT ignored.
HEED_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
SPIN = """
@ts.jit
def spin(x):
    while x[0] > 0:
        x[1] += 1
"""


def row_sums(x):
    return (x * 2).sum(axis=1)


def test_a_forked_child_runs_and_compiles(run):
    source = """
check()
if (child := os.fork()) == 0:
    print(check(), ts.jit(lambda x: x[1])(np.arange(3)))
    sys.exit()
print(os.waitpid(child, 0)[1], check())
"""
    assert run(ROW_SUMS + source, PYTHONWARNINGS="ignore").split() == ["1", "1", "0", "1"]


def test_a_fork_while_another_thread_compiles(run, compiler, tmp_path):
    compiler(
        f"if mkdir {tmp_path}/started; then "
        f'while [ ! -e {tmp_path}/forked ]; do sleep 0.02; done; fi; exec $REAL "$@"'
    )
    source = """
import threading
os.chdir(os.path.dirname(__file__))
threading.Thread(target=check).start()
while not os.path.exists("started"):
    time.sleep(0.01)
if (child := os.fork()) == 0:
    os.mkdir("forked")
    print(check())
    sys.exit()
print(os.waitpid(child, 0)[1])
"""
    variables = {"TILESTITCH_CACHE_DIR": tmp_path / "cache", "PYTHONWARNINGS": "ignore"}
    assert run(ROW_SUMS + source, **variables).split() == ["1", "0"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_takes_a_jitted_function(method, run):
    source = f"""
import multiprocessing
if __name__ == "__main__":
    check()
    with multiprocessing.get_context({method!r}).Pool(2) as pool:
        print(pool.map(check, [9000, 1]), pool.map(row_sums, [np.ones((1, 64))]))
"""
    assert run(ROW_SUMS + source, PYTHONWARNINGS="ignore") == "[1, 1] [array([128.])]"


def test_many_threads_share_one_compilation_and_keep_their_own_stats():
    f = ts.jit(row_sums, dynamic={"x": 0})
    together = threading.Barrier(8)

    def work(number):
        x = np.full((number * 3000, 64), float(number))
        together.wait()
        with ts.options(threads=1 + number % 3):
            for _ in range(10):
                np.testing.assert_array_equal(f(x), row_sums(x))
        together.wait()
        return f.stats.tasks

    with ThreadPoolExecutor(8) as pool:
        tasks = list(pool.map(work, range(8)))
    assert tasks == sorted(tasks)
    assert tasks[0] < tasks[3] < tasks[7]
    assert f.stats.compilations == 1


def test_the_interpreter_exits_during_a_call_in_a_daemon_thread(run):
    source = """
import atexit, threading
x = np.array([1, 0])
spin.compile(x)
threading.Thread(target=spin, args=[x], daemon=True).start()
def again():
    while True:
        check()
check()
threading.Thread(target=again, daemon=True).start()
atexit.register(lambda: print(check()))
time.sleep(0.1)
"""
    assert run(ROW_SUMS + SPIN + source) == "1"


def test_a_cpu_quota_limits_the_threads(run, mounting):
    groups = "/sys/fs/cgroup"
    prefix = mounting(
        f"mount -t tmpfs none {groups} && for c in . $(cut -d: -f2 /proc/self/cgroup); do "
        f"mkdir -p {groups}/$c && echo 50000 100000 > {groups}/$c/cpu.max; done"
    )
    source = """
before = len(os.listdir("/proc/self/task"))
row_sums(np.ones((20000, 64)))
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert run(ROW_SUMS + source, prefix, TILESTITCH_NUM_THREADS="", OMP_NUM_THREADS="") == "0"


# Each of these would run for hours or for ever, so only an interrupt can end it.
ENDLESS = """
def one_task(x):
    while x[0] > 0:
        x[1] += 1

def many_tasks(x):
    while x[0] > 0:
        x[1:] += 1

def no_tasks(x):
    n = len(x)
    while n != 0:
        n = n % 7 + 1
    return n

def one_operation(x):
    return np.sin(np.broadcast_to(x, (10**9, len(x))) * np.arange(10**9)[:, None]).sum()

def interrupt(function, **options):
    x = np.ones(10**6)
    f = ts.jit(function)
    with ts.options(**options):
        f.compile(x)
        try:
            print("running")
            f(x)
        except KeyboardInterrupt:
            print("interrupted", check())

for function in one_task, many_tasks, no_tasks, one_operation:
    interrupt(function, threads=2)
interrupt(one_task, interpret=True)
"""


def test_ctrl_c_ends_any_call_and_the_next_one_works(start):
    process = start(HEED_CTRL_C + ROW_SUMS + ENDLESS)
    for _ in range(5):
        assert process.stdout.readline() == "running\n"
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted 1\n"
    assert process.wait(60) == 0


def test_ctrl_c_ends_a_compilation_and_its_compiler(run, compiler, tmp_path):
    once = f"mkdir {tmp_path}/first && kill -INT $PPID"
    compiler(f"echo $$ >> {tmp_path}/started; {once}; exec sleep 1000")
    source = """
try:
    check()
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run(HEED_CTRL_C + ROW_SUMS + source) == "interrupted"
    for process in (tmp_path / "started").read_text().split():
        assert not os.path.exists(f"/proc/{process}")


def test_ten_thousand_sizes_need_one_compilation_and_no_more_memory(run):
    source = """
x = np.ones((10001, 64))
sizes = np.random.default_rng(0).permutation(10001)
for part in np.split(sizes, [2000]):
    for n in part:
        assert row_sums(x[:n]).shape == (n,)
    print(open("/proc/self/statm").read().split()[1])
print(row_sums.stats.compilations)
"""
    early, late, compilations = map(int, run(ROW_SUMS + source).split())
    assert compilations == 1
    assert (late - early) * os.sysconf("SC_PAGE_SIZE") < 4 << 20


def test_a_function_that_keeps_recompiling_warns_and_names_the_argument():
    f = ts.jit(lambda x, scale: x * scale, static="scale")
    warning = pytest.warns(RuntimeWarning, match="16 times, most recently because scale changed")
    with ts.options(interpret=True), warning as caught:
        for scale in range(20):
            assert f(np.ones(1), scale) == scale
    assert [message.filename for message in caught] == [__file__]


def test_a_dropped_function_frees_what_it_captured():
    def make():
        weights = np.ones(3)
        f = ts.jit(lambda x: x * weights)
        with ts.options(interpret=True):
            f(np.ones(3))
        return weakref.ref(weights)

    weights = make()
    gc.collect()
    assert weights() is None


def test_a_function_from_python_c():
    command = "import tilestitch as ts\n@ts.jit\ndef f(n):\n return n + 1\nprint(f(2))"
    assert subprocess.check_output([sys.executable, "-c", command, "an argument"]) == b"3\n"


def test_a_function_from_a_notebook_cell(monkeypatch):
    # IPython, and so Jupyter, registers each cell like this. A cell may await at its top level.
    cell, name = "async def g(): pass\ndef f(n):\n    return n + 1\nif not f: await g()\n", "<cell>"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
    namespace = {"__name__": "__main__"}
    exec(compile(ast.Module(ast.parse(cell).body[:2], []), name, "exec"), namespace)
    with ts.options(interpret=True):
        assert ts.jit(namespace["f"])(2) == 3


def test_a_function_without_source_says_so():
    with pytest.raises(ts.CompileError, match="the source of <lambda> is unavailable"):
        ts.jit(eval("lambda n: n + 1"))(2)


def test_a_file_that_was_edited_after_its_import_is_not_compiled(tmp_path, interpreting):
    path = tmp_path / "edited.py"
    path.write_text("def f(n):\n    return n + 1\n")
    f = runpy.run_path(str(path))["f"]
    early = ts.jit(f)
    unseen = runpy.run_path(str(path))["f"]
    path.write_text("def f(n):\n    return n - 1\n")
    assert early(2) == 3
    with pytest.raises(ts.CompileError, match="import the file again"):
        ts.jit(unseen)(2)


def test_no_name_or_string_is_unsafe_in_generated_code(tmp_path):
    path = tmp_path / 'naïve * "file" %s\\.py'
    path.write_text(r"""
def template(int, größe, tile, control, 数据):
    for goto in range(len(int)):
        auto = 数据['*/ "\n\\'] * größe
        assert int[goto] < 2, '*/ "%n" ??/ \\ \n é \0 \udc80 end'
        tile[goto] = auto + control
""")
    namespace = {}
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    f, tile = ts.jit(namespace["template"]), np.zeros(3)
    with pytest.raises(AssertionError) as error:
        f(np.arange(3), 2, tile, 1, {'*/ "\n\\': 3.0})
    assert str(error.value) == f'{path.name}:5: */ "%n" ??/ \\ \n é \\x00 \\udc80 end'
    assert tile.tolist() == [7, 7, 0]
