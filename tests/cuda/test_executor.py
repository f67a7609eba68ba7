"""Replay, windows, errors, cancellation and the watchdog of a GPU's executors."""

import ctypes
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conformance import sample
from emulation import needs_emulator

import tilestitch as ts
from tilestitch._profile.run import read
from tilestitch.cli import main

both_executors = pytest.mark.parametrize("persistent", [True, False])


def turn(x, steps):
    for _ in range(steps):
        x = x[::-1].T + 1
    return x


@needs_emulator
def test_a_replay_is_one_launch_and_sends_no_graph(driver):
    driver.emulator_launches.restype = driver.emulator_uploaded_bytes.restype = ctypes.c_int64
    f, x = ts.jit(turn), ts.cuda.array(sample(64, 64))

    def cost():
        before = driver.emulator_launches(), driver.emulator_uploaded_bytes()
        np.testing.assert_array_equal(f(x, 8).numpy(), turn(x.numpy(), 8))
        return driver.emulator_launches() - before[0], driver.emulator_uploaded_bytes() - before[1]

    with ts.options(grain=256):
        launches, sent = [cost() for _ in range(5)][-1]
        assert f.stats.replayed_tasks == f.stats.tasks > 64
        assert launches == 1
        assert sent < 64
        with ts.options(persistent=False):
            assert cost()[0] == 8


def test_a_length_is_left_to_its_tasks_unless_control_needs_it(on_gpu):
    def sums(x, lengths, fills):
        out = np.zeros((len(x), 3, 64), x.dtype)
        for s in range(len(x)):
            n = lengths[s]
            for h in range(3):
                for at in range(n):
                    out[s, h] += x[s, at] * h
            if fills:
                out[s, 0, :n] = -1
        return out

    f, x = ts.jit(sums), sample(2, 9, 64)
    for fills in (False, True):
        for n in range(5):
            with ts.options(grain=256):
                np.testing.assert_array_equal(f(x, np.array([n, 9]), fills), sums(x, [n, 9], fills))
        assert (f.stats.replayed_tasks > 0) == (not fills)


@both_executors
def test_control_reads_a_large_array_that_only_the_gpu_has(persistent):
    @ts.jit
    def follow(x, links):
        at = 0
        while at < len(links):
            x = x[::-1].T + 1
            at = links[at]
        return x

    x, links = sample(40, 40), np.arange(300_000) + 70_001
    with ts.options(persistent=persistent, grain=256):
        got = follow(x, ts.cuda.array(links))
    np.testing.assert_array_equal(got.numpy(), turn(x, 5))


@both_executors
def test_the_earliest_error_is_raised_and_the_next_call_works(persistent, on_gpu):
    @ts.jit
    def f(x, index):
        return turn(x[index], 4)

    x, index = sample(50, 50), np.arange(50)
    wrong = index.copy()
    wrong[[20, 45]] = 77, 99
    with ts.options(persistent=persistent, grain=64):
        for _ in range(4):
            with pytest.raises(IndexError, match=r"test_executor.py:\d+.* 77 .* 50"):
                f(x, wrong)
            np.testing.assert_array_equal(f(x, index), turn(x, 4))


@both_executors
def test_a_call_is_traced_and_reported(persistent, on_gpu, tmp_path, capsys):
    f, x, path = ts.jit(turn), sample(48, 48), str(tmp_path / "run.json")
    with ts.options(persistent=persistent, grain=256), ts.trace(path):
        for _ in range(3):
            np.testing.assert_array_equal(f(x, 3), turn(x, 3))
    calls = read(path).calls
    assert [call.replayed_tasks > 0 for call in calls] == [False, False, persistent]
    for call in calls:
        tiles = {task for task, block in enumerate(call.worker) if block is not None}
        assert len(tiles) == f.stats.tasks
        assert all(call.begin[t] <= call.end[t] <= call.whole.end for t in tiles)
        for edge in call.graph.edges:
            if {edge.producer, edge.consumer} <= tiles:
                assert call.end[edge.producer] <= call.begin[edge.consumer]
    assert main(["report", path]) == 0
    assert "x[::-1].T + 1" in capsys.readouterr().out


def test_threads_call_at_once():
    f, x = ts.jit(turn), sample(48, 48)

    def work(steps):
        with ts.options(device="cuda", grain=256):
            return [f(x, steps) for _ in range(5)]

    with ThreadPoolExecutor(3) as pool:
        for steps, results in enumerate(pool.map(work, range(6))):
            np.testing.assert_array_equal(results, [turn(x, steps)] * 5)


@needs_emulator
def test_nothing_waits_for_the_host_if_a_launch_blocks(monkeypatch, on_gpu):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    workload = ts.jit(lambda x: turn(x, int(turn(x, 2)[0, 0])))
    with ts.options(grain=64, window=5):
        np.testing.assert_array_equal(workload(np.ones((24, 24))), np.full((24, 24), 4))


def test_running_out_of_memory_is_an_error(on_gpu):
    f = ts.jit(lambda n: np.zeros(n) + 1)
    with pytest.raises(MemoryError):
        f(2**40)
    assert f(2).tolist() == [1, 1]


ENDLESS = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)

@ts.jit
def endless(x, scalars, go):
    if scalars:
        while x[0, 0] < go:
            x[0, 1] += 1
    for _ in range(2**60 * go):
        x = x[::-1].T * 2
    return x

x = ts.cuda.array(np.zeros((40, 40)))
for persistent in (True, False):
    for scalars in (True, False):
        with ts.options(persistent=persistent, grain=256):
            endless(x, scalars, 0)
            try:
                print("running")
                endless(x, scalars, 1)
            except KeyboardInterrupt:
                print("interrupted", endless(x, scalars, 0) is x)
"""


def test_ctrl_c_cancels_a_call_and_the_next_one_works(start):
    process = start(ENDLESS)
    for _ in range(4):
        assert process.stdout.readline() == "running\n"
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted True\n"
    assert process.wait(60) == 0


FAULTY = """
from pathlib import Path

def f(x):
    return x + 1

x, dump = ts.cuda.array(np.zeros(4)), Path(os.environ["DUMP"])
with ts.options(dump_dir=dump):
    ts.jit(f).compile(x)
[source] = dump.rglob("device.cu")
start = "int budget = kPollBudget;"
source.write_text(source.read_text().replace(start, start + os.environ["FAULT"]))
with ts.options(dump_dir=dump, keep_edits=True, watchdog=0.2):
    try:
        ts.jit(f)(x)
    except RuntimeError as error:
        print(error)
"""


def test_the_watchdog_ends_a_task_that_stalls(run, tmp_path):
    stall = "while (load_relaxed(&shared().resources.counters->failed) == kNoError) relax();"
    source = FAULTY + "print(ts.jit(f)(x).numpy())"
    message, result = run(source, DUMP=tmp_path / "dump", FAULT=stall).splitlines()
    assert "no progress for 0.2 s" in message
    assert result == "[1. 1. 1. 1.]"


@pytest.mark.parametrize(
    ("fault", "message"), [("while (true) relax();", "no progress"), ("trap();", "CUDA error")]
)
def test_a_fault_cannot_spin_for_ever(run, tmp_path, fault, message):
    assert message in run(FAULTY, DUMP=tmp_path / "dump", FAULT=fault)
