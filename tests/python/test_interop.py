"""Arrays of other libraries."""

import numpy as np
import pytest

import tilestitch as ts

pytestmark = pytest.mark.usefixtures("interpreting")


class Foreign:
    """Speaks DLPack and nothing else."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


def double(x):
    x *= 2
    return x[0], x.sum()


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_any_dlpack_array_is_used_in_place_and_gives_numpy_results():
    x = np.arange(6.0).reshape(2, 3)
    row, total = ts.jit(double)(Foreign(x.T))
    assert (row.tolist(), total, x[1, 2]) == ([0, 6], 30, 10)
    assert np.shares_memory(row, x)


def test_an_immutable_array_is_read_but_not_written():
    like_jax = type("Array", (Foreign,), {"__module__": "jaxlib"})
    for x in (like_jax(np.ones((2, 2))), Foreign(ts.constant(np.ones((2, 2))))):
        assert ts.jit(lambda x: x.sum())(x) == 4
        with pytest.raises(ValueError, match=r"x is read-only"):
            ts.jit(double)(x)


@pytest.mark.parametrize("kind", [4, 8, 10], ids=["opencl", "metal", "rocm"])
def test_an_array_on_a_device_without_a_back_end_is_refused(kind):
    f = ts.jit(double)
    f(Foreign(np.ones((2, 2))))
    with pytest.raises(TypeError, match="x is on a device"):
        ts.jit(double)(Foreign(np.ones((2, 2)), device=(kind, 0)))


@pytest.mark.parametrize("dtype", ["int8", "int64", "float16", "bfloat16", "float32"])
def test_tensors_are_used_in_place_and_give_tensors(torch, dtype):
    x = torch.arange(6).reshape(2, 3).to(getattr(torch, dtype))
    row, total = ts.jit(double)(x.T)
    assert (row.dtype, row.data_ptr(), row.tolist()) == (x.dtype, x.data_ptr(), [0, 6])
    assert isinstance(total, np.generic)
    assert (total, x[1, 2]) == (30, 10)


def test_one_tensor_makes_every_result_a_tensor(torch):
    x, y = torch.ones(3), np.arange(3, dtype=np.float32)
    result = ts.jit(lambda x, y: {"x": x, "more": [x + y, y[::-1], x[:0], x > y]})(x, y)
    assert result["x"] is x
    assert all(isinstance(part, torch.Tensor) for part in result["more"])
    assert [part.tolist() for part in result["more"]] == [[1, 2, 3], [2, 1, 0], [], [1, 0, 0]]


def test_a_tensor_that_cannot_be_used_is_refused_also_after_a_good_call(torch):
    f = ts.jit(lambda x: x + 1)
    f(torch.ones(3))
    refused = {
        "requires grad": torch.ones(3, requires_grad=True),
        "is on the device meta": torch.ones(3, device="meta"),
        "has the layout": torch.ones(3).to_sparse(),
        "has the dtype torch.float8_e5m2": torch.ones(3).to(torch.float8_e5m2),
    }
    for message, tensor in refused.items():
        with pytest.raises(TypeError, match=f"x {message}"):
            f(tensor)


def test_an_expanded_tensor_is_read_but_not_written(torch):
    x = torch.ones(3).expand(2, 3)
    assert ts.jit(lambda x: x.sum())(x) == 6
    with pytest.raises(ValueError, match="x"):
        ts.jit(double)(x)


@pytest.mark.parametrize("name", ["erf", "sigmoid", "silu", "gelu", "softmax", "rms", "layer"])
def test_extras_mean_what_pytorchs_do(torch, name):
    functional = torch.nn.functional
    ours, theirs = {
        "erf": (ts.erf, torch.erf),
        "sigmoid": (ts.sigmoid, torch.sigmoid),
        "silu": (ts.silu, functional.silu),
        "gelu": (ts.gelu, functional.gelu),
        "softmax": (lambda x: ts.softmax(x, 0), lambda x: x.softmax(0)),
        "rms": (
            lambda x: ts.rms_norm(x, x[0], eps=0.1),
            lambda x: functional.rms_norm(x, [7], x[0], 0.1),
        ),
        "layer": (
            lambda x: ts.layer_norm(x, x[0], x[1], eps=0.1),
            lambda x: functional.layer_norm(x, [7], x[0], x[1], 0.1),
        ),
    }[name]
    x = torch.linspace(-9, 9, 21).reshape(3, 7)
    torch.testing.assert_close(ts.jit(ours)(x), theirs(x))
