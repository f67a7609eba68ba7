"""Arrays of other libraries, and their streams."""

import ctypes
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conformance import sample
from emulation import ON_HARDWARE, needs_emulator, needs_hardware

import tilestitch as ts


class Foreign:
    """An array that offers DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def address_of(array):
    """The first field of the tensor in a DLPack capsule."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = array.__dlpack__()
    tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return ctypes.c_void_p(ctypes.c_void_p.from_address(tensor).value)


def test_any_dlpack_array_is_used_in_place():
    @ts.jit
    def f(x):
        x *= 2
        return x[1:].T

    x = ts.cuda.array(sample(4, 3))
    view = f(Foreign(x))
    np.testing.assert_array_equal(x.numpy(), 2 * sample(4, 3))
    np.testing.assert_array_equal(view.numpy(), 2 * sample(4, 3)[1:].T)
    assert view.__dlpack_device__() == (2, 0)


@pytest.mark.parametrize("stream", [None, -1, 1, 2, 0x7F00])
@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_consumer_may_name_any_stream(stream, max_version):
    capsule = ts.cuda.array([1]).__dlpack__(stream=stream, max_version=max_version)
    assert ("dltensor_versioned" in repr(capsule)) == (max_version is not None)


@needs_emulator
@pytest.mark.parametrize(
    "function", [lambda x: x + 0, lambda x: np.full(x[0], 3), lambda x: x[::-1]]
)
def test_a_call_follows_the_work_on_its_callers_stream(driver, monkeypatch, function):
    class Array(Foreign):
        pass

    stream = types.SimpleNamespace(ptr=0x5000)
    cuda = types.SimpleNamespace(get_current_stream=lambda device: stream)
    cupy = types.SimpleNamespace(ndarray=Array, from_dlpack=Array, cuda=cuda)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    f = ts.jit(function)
    x, threes = ts.cuda.array([1, 1, 1]), ts.cuda.array([3, 3, 3])
    f(Array(x))
    size, handle = ctypes.c_size_t(24), ctypes.c_void_p(stream.ptr)
    driver.emulator_copy_slowly(address_of(x), address_of(threes), size, handle)
    result = f(Array(x))
    assert type(result) is Array
    assert result.array.numpy().tolist() == [3, 3, 3]


@needs_emulator
def test_memory_that_another_stream_may_read_is_not_reused(driver):
    f, x, copy = ts.jit(lambda x, n: x + n), ts.cuda.array([0, 0, 0]), ts.cuda.array([0, 0, 0])
    result, stream = f(x, 1), 0x6000
    result.__dlpack__(stream=stream)
    size, handle = ctypes.c_size_t(24), ctypes.c_void_p(stream)
    driver.emulator_copy_slowly(address_of(copy), address_of(result), size, handle)
    del result
    assert f(x, 2).numpy().tolist() == [2, 2, 2]
    driver.emulator_wait()
    assert copy.numpy().tolist() == [1, 1, 1]


@needs_emulator
def test_a_running_kernel_is_not_given_memory_that_later_work_reads(driver):
    @ts.jit
    def wait_then_fill(gate, n):
        while gate[0] == 0:
            gate[1] += 1
        return np.full(n[0] * gate[0], 9)

    driver.emulator_launches.restype = ctypes.c_int64
    length = 1000  # Nothing else in the call has a block of this size.
    gate, copy = ts.cuda.array([1, 0]), ts.cuda.array(np.zeros(length, np.int64))
    wait_then_fill(gate, np.array([1]))
    one, gate = ts.cuda.array([1]), ts.cuda.array([0, 0])
    ones = ts.cuda.array(np.ones(length, np.int64))
    launches = driver.emulator_launches()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(wait_then_fill, gate, np.array([length]))
        while driver.emulator_launches() == launches:
            time.sleep(0.001)
        size = ctypes.c_size_t(8 * length)
        driver.emulator_copy_slowly(address_of(copy), address_of(ones), size, None)
        freed = address_of(ones).value
        del ones
        driver.emulator_copy_slowly(address_of(gate), address_of(one), ctypes.c_size_t(8), 0x7000)
        nines = call.result()
    assert address_of(nines).value != freed
    assert (nines.numpy().tolist(), copy.numpy().tolist()) == ([9] * length, [1] * length)


@needs_hardware
def test_pytorch_on_a_side_stream():
    torch = pytest.importorskip("torch")
    f = ts.jit(lambda x, lengths: (x[: lengths[0]] * 2, x[::-1]), dynamic=True)
    for dtype in (torch.float32, torch.bfloat16):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.zeros(4096, 64, dtype=dtype, device="cuda")
            f(x, np.array([7]))
            torch.cuda._sleep(200_000_000)
            x += torch.arange(4096, device="cuda")[:, None] % 100
            doubled, flipped = f(x, np.array([7]))
            assert torch.equal(doubled, x[:7] * 2) and torch.equal(flipped, x.flip(0))


@needs_hardware
def test_pytorch_counts_writes_to_its_tensors_and_their_views():
    torch = pytest.importorskip("torch")

    def double(x):
        x *= 2
        return x[1]

    x = torch.ones(2, 3, device="cuda")
    row = ts.jit(double)(x)
    assert x._version == 1
    row += 1
    assert (x._version, x.tolist()) == (2, [[2, 2, 2], [3, 3, 3]])


def test_an_operator_promises_its_results_on_the_gpu():
    torch = pytest.importorskip("torch")
    from tilestitch.torch import custom_op

    operator = custom_op(ts.jit(lambda x: (x * 2, x.sum())))
    with torch._subclasses.FakeTensorMode():
        assert [y.is_cuda for y in operator(torch.empty(3, device="cuda"))] == [True, True]
    if ON_HARDWARE:
        twice, total = operator(torch.ones(3, device="cuda"))
        assert (twice + total[None]).tolist() == [5, 5, 5]


@needs_hardware
def test_cupy_on_a_side_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(1000.0)
        assert cupy.array_equal(ts.jit(lambda x: x * 2)(x), x * 2)
