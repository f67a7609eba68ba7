"""`tilestitch.torch.custom_op`."""

import numpy as np
import pytest

import tilestitch as ts

torch = pytest.importorskip("torch")
custom_op = pytest.importorskip("tilestitch.torch").custom_op


@ts.jit(dynamic={"x": 0})
def normalise(x, totals, scale, parts=()):
    totals += x.sum(axis=0)
    for part in parts:
        part *= 2
    return np.concatenate([x, x[1:]]) * scale, x.T, x.max()


def arguments(rows):
    return torch.randn(rows, 3), torch.zeros(3), 0.5, [torch.ones(2)]


def test_the_schema_comes_from_the_program_and_passes_opcheck():
    op = custom_op(normalise, *arguments(4), name="tests::normalise")
    assert str(torch.ops.tests.normalise.default._schema) == (
        "tests::normalise(Tensor x, Tensor(a1!) totals, float scale, Tensor(a3!)[] parts)"
        " -> (Tensor, Tensor, Tensor)"
    )
    assert set(torch.library.opcheck(op, arguments(5)).values()) == {"SUCCESS"}


def test_it_is_one_node_of_a_full_graph_at_every_size():
    op, graphs = custom_op(normalise), []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    def model(x, totals, scale, parts):
        stacked, flipped, top = op(x.sin(), totals, scale=scale, parts=parts)
        return stacked.sum() + flipped[0].sum() + top + totals

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    counted = torch.compile(lambda *a: model(*a), fullgraph=True, dynamic=True, backend=backend)
    for rows in (4, 9, 30):
        x, *rest = arguments(rows)
        s = x.sin()
        want = (s.sum() + s[1:].sum()) * 0.5 + s[:, 0].sum() + s.max() + s.sum(0)
        torch.testing.assert_close(compiled(x, *rest), want)
        torch.testing.assert_close(rest[0], s.sum(0))
        assert rest[2][0].tolist() == [2, 2]
        counted(x, *rest)
    assert len(graphs) == 1


def test_a_length_that_is_data():
    op = custom_op(ts.jit(lambda x, n: x[x > 0][:n], dynamic=True))
    x = torch.tensor([1.0, -1.0, 2.0, 3.0])
    assert op(x, 2).tolist() == [1, 2]
    assert set(torch.library.opcheck(op, (x, 5)).values()) == {"SUCCESS"}


def test_what_pytorch_cannot_express_is_refused():
    state, x = np.zeros(3, np.float32), torch.ones(3)

    def accumulate(x):
        state[:] += x

    def maybe_clear(x, clear):
        if clear:
            x[:] = 0

    with pytest.raises(TypeError, match="writes state"):
        custom_op(ts.jit(accumulate), x)
    with pytest.raises(TypeError, match="must return None, an array or a tuple"):
        custom_op(ts.jit(lambda x: {"x": x + 1}), x)
    with pytest.raises(TypeError, match="x is a dict"):
        custom_op(ts.jit(lambda x: x["a"]), {"a": x})
    with pytest.raises(TypeError, match="writes other arguments"):
        custom_op(ts.jit(maybe_clear), x, False)(x, True)
    assert x.tolist() == [1, 1, 1]
    with pytest.raises(AttributeError, match="call it once"):
        torch.library.opcheck(custom_op(normalise), arguments(2))
