"""PyTorch's autograd sees what a compiled function does to a tensor."""

import numpy as np
import pytest

import tilestitch as ts

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("interpreting")


def add_to(total, x):
    total += x


def is_noticed(tensor, write):
    """Whether autograd refuses a gradient that needs the tensor as it was before the write."""
    loss = (torch.ones_like(tensor, requires_grad=True) * tensor).sum()
    write()
    try:
        loss.backward()
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
        return True
    return False


@pytest.mark.parametrize("loaded", [False, True])
def test_each_call_counts_as_a_write_of_only_what_it_writes(tmp_path, loaded):
    total, x, f = torch.zeros(3), torch.ones(3), ts.jit(add_to)
    if loaded:
        f.compile(total, x).save(tmp_path / "f.tsp")
        f = ts.load(tmp_path / "f.tsp")
    assert total._version == 0
    for _ in range(2):
        assert is_noticed(total, lambda: f(total, x))
        assert not is_noticed(x, lambda: f(total, x))
    assert total.tolist() == [4, 4, 4]


def test_a_captured_tensor_and_the_base_of_a_view():
    state = torch.zeros(2, 3)

    def accumulate(x):
        state[0] += x

    assert is_noticed(state, lambda: ts.jit(accumulate)(np.ones(3, np.float32)))
    assert is_noticed(state, lambda: ts.jit(add_to)(state[1], 1))


def test_a_call_that_fails_after_it_has_written():
    def write_then_fail(x):
        x *= 2
        assert x[0] < 0

    def call():
        with pytest.raises(AssertionError):
            ts.jit(write_then_fail)(x)

    x = torch.ones(3)
    assert is_noticed(x, call)
    assert x.tolist() == [2, 2, 2]


@pytest.mark.parametrize("twin", [torch.Tensor.numpy, lambda x: x.data], ids=["ndarray", "data"])
def test_a_tensor_whose_memory_is_also_an_earlier_argument(twin):
    x, f = torch.ones(3), ts.jit(lambda first, second: add_to(second, first))
    assert is_noticed(x, lambda: f(twin(x), x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("view", [lambda x: x[1], lambda x: x[:, 1:].T, lambda x: x[None, ::2, 3]])
def test_a_returned_view_shares_the_version_of_its_tensor(dtype, view):
    x = torch.arange(15).to(dtype)[3:].reshape(3, 4)
    part = ts.jit(view)(x)
    torch.testing.assert_close(part, view(x))
    before = x.clone()
    assert is_noticed(x, part.zero_)
    assert not torch.equal(x, before)


def test_an_inference_tensor_has_no_version_to_count():
    with torch.inference_mode():
        x = torch.ones(2, 2)
        ts.jit(add_to)(x, 1)
    ts.jit(add_to)(x, 1)
    assert ts.jit(lambda x: x[1])(x).tolist() == [3, 3]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_parameters_are_taken_only_while_grad_mode_is_off(tmp_path, mode):
    layer, x = torch.nn.Linear(3, 2), torch.ones(4, 3)
    passed = ts.jit(lambda x, weight: x @ weight.T)
    captured = ts.jit(lambda x: x @ layer.weight.T + layer.bias)
    with mode():
        passed.compile(x, layer.weight).save(tmp_path / "f.tsp")
        loaded = ts.load(tmp_path / "f.tsp")
        calls = [
            lambda: passed(x, layer.weight) + layer.bias,
            lambda: loaded(x, layer.weight) + layer.bias,
            lambda: captured(x),
        ]
        for call in calls:
            torch.testing.assert_close(call(), layer(x))
    for call in calls:
        with pytest.raises(TypeError, match=r"weight requires grad.*torch.no_grad\(\)"):
            call()


def test_a_parameter_is_updated_as_by_an_optimiser():
    weight = torch.nn.Parameter(torch.ones(3))
    assert is_noticed(weight, torch.no_grad()(lambda: ts.jit(add_to)(weight, 2)))
    assert weight.tolist() == [3, 3, 3]


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*prototype")
def test_a_tangent_is_not_dropped_and_a_nested_tensor_is_named():
    f, x, forward = ts.jit(lambda x: x * 2), torch.ones(2), torch.autograd.forward_ad
    with forward.dual_level():
        dual = forward.make_dual(x, x + 1)
        assert f(dual.detach()).tolist() == [2, 2]
        with pytest.raises(TypeError, match="x has a tangent"):
            f(dual)
    with pytest.raises(TypeError, match="x is a nested tensor"):
        f(torch.nested.nested_tensor([x, x[:1]]))


def test_a_subclass_is_refused_only_if_it_has_operations_of_its_own():
    class Tagged(torch.Tensor):
        unit = "m"

    class Saturating(torch.Tensor):
        def __add__(self, other):
            return super().__add__(other).clamp(max=1)

    f = ts.jit(lambda x: x + 1)
    assert f(torch.ones(2).as_subclass(Tagged)).tolist() == [2, 2]
    with pytest.raises(TypeError, match="x is a Saturating, which has its own __add__"):
        f(torch.ones(2).as_subclass(Saturating))
    fake = torch._subclasses.FakeTensorMode().from_tensor(torch.ones(2))
    with pytest.raises(TypeError, match="x is a FakeTensor, which has its own __torch_dispatch__"):
        f(fake)
