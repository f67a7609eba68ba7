"""Calls on arrays that are on the GPU already, under both executors."""

import copy
import ctypes

import numpy as np
import pytest
from conformance import DTYPES, sample
from emulation import needs_emulator
from oracle import assert_same, outcome
from workloads import WORKLOADS

import tilestitch as ts
from tilestitch.cli import main


def moved(value, kinds):
    is_moved = isinstance(value, np.ndarray) and value.dtype.kind in kinds
    return ts.cuda.array(value) if is_moved else copy.copy(value)


def outcome_on_gpu(function, args, kinds):
    """As `outcome`, with the arrays of those kinds of dtype on the GPU."""
    args = [moved(arg, kinds) for arg in args]
    result = function(*args)
    assert isinstance(result, ts.cuda.Array | None)
    values = [value for value in (result, *args) if value is not None]
    return [v.numpy() if isinstance(v, ts.cuda.Array) else np.asarray(v) for v in values]


@pytest.mark.parametrize("name", WORKLOADS)
def test_both_executors_give_the_same_bits(name):
    workload = WORKLOADS[name]
    args = workload.inputs(np.random.default_rng(3), True)
    compiled = ts.jit(workload.function, dynamic=workload.dynamic)
    first = outcome_on_gpu(compiled, args, "f")
    assert_same(first, outcome(workload.function, lambda: copy.deepcopy(args)), 2e-4)
    assert_same(outcome_on_gpu(compiled, args, "fi"), first)
    with ts.options(persistent=False):
        assert_same(outcome_on_gpu(compiled, args, "fi"), first)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_an_array_comes_back_as_it_went(dtype):
    for x in (sample(5, 3, dtype=dtype).T, sample(0, 2, dtype=dtype), np.ones((), dtype)):
        array = ts.cuda.array(x)
        assert (array.shape, array.dtype, array.device) == (x.shape, dtype, "cuda:0")
        assert_same([array.numpy()], [x])


def test_results_stay_there_but_scalars_come_to_the_host():
    @ts.jit
    def f(x, tally):
        x += 1
        tally[::2] += x[0, :2]
        return x, x[::-1, 1], x * 2, x.sum(), len(x)

    plain, tally = sample(4, 3), np.zeros(4, np.float32)
    x = ts.cuda.array(plain)
    same, view, twice, total, length = f(x, tally)
    assert same is x
    del x, same
    plain += 1
    assert_same([view.numpy(), twice.numpy()], [plain[::-1, 1], plain * 2])
    assert (type(total), total, length) == (np.float32, plain.sum(), 4)
    assert tally.tolist() == [plain[0, 0], 0, plain[0, 1], 0]
    with pytest.raises(TypeError, match=r"\.numpy\(\)"):
        np.asarray(twice)


def test_one_function_serves_the_host_and_the_gpu():
    f, x = ts.jit(lambda x: x + 1), sample(9)
    for _ in range(2):
        assert_same([f(x), f(ts.cuda.array(x)).numpy()], [x + 1, x + 1])
    assert f.stats.compilations == 2
    with pytest.raises(TypeError, match="differ"):
        f.compile(x)(ts.cuda.array(x))
    with ts.options(interpret=True), pytest.raises(TypeError, match="interpreter runs on the host"):
        f(ts.cuda.array(x))


def test_a_saved_program_loads_for_either(tmp_path):
    weight, x = sample(7, 5), sample(3, 7)
    ts.jit(lambda x: x @ weight).compile(ts.cuda.array(x)).save(tmp_path / "f.tsp")
    with ts.options(device="cuda"):
        on_gpu = ts.load(tmp_path / "f.tsp")
    on_host = ts.load(tmp_path / "f.tsp")
    assert_same([on_gpu(ts.cuda.array(x)).numpy(), on_host(x)], [x @ weight] * 2)
    with pytest.raises(TypeError, match=r"x is on cuda:0, but .* for the host"):
        on_host(ts.cuda.array(x))


def test_a_saved_program_holds_its_device_code(tmp_path, monkeypatch, capsys):
    weight, x, path = sample(7, 5), sample(3, 7), tmp_path / "f.tsp"
    ts.jit(lambda x: x @ weight).compile(ts.cuda.array(x)).save(path)
    assert main(["inspect", str(path)]) == 0
    assert "GPU code" in capsys.readouterr().out
    monkeypatch.setenv("TILESTITCH_NVRTC", str(tmp_path / "absent.so"))
    with ts.options(device="cuda"):
        ts.load(path).save(path)
        assert_same(ts.load(path)(x), x @ weight)


@needs_emulator
def test_device_code_is_rebuilt_for_another_gpu_and_constants_stay_there(driver, tmp_path):
    weight, x = sample(300, 100), sample(3, 300)
    ts.jit(lambda x: (x @ weight, weight[1])).compile(ts.cuda.array(x)).save(tmp_path / "f.tsp")
    with ts.options(device="cuda:1"):
        loaded = ts.load(tmp_path / "f.tsp")
    assert "sm_80" in loaded.explain()
    driver.emulator_uploaded_bytes.restype = ctypes.c_int64
    for is_first in (True, False, False):
        before = driver.emulator_uploaded_bytes()
        assert_same(loaded(x), (x @ weight, weight[1]), 1e-4)
        assert (driver.emulator_uploaded_bytes() - before > weight.nbytes) == is_first


@needs_emulator
def test_arrays_must_share_a_device():
    x = sample(9)
    f = ts.jit(lambda x, y: x + y)
    assert f(ts.cuda.array(x, "cuda:1"), x).device == "cuda:1"
    with pytest.raises(ValueError, match=r"y is on cuda:0, but .* for cuda:1"):
        f(ts.cuda.array(x, "cuda:1"), ts.cuda.array(x))
