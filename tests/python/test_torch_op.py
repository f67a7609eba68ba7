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


def test_it_stays_out_of_cuda_graphs():
    op = custom_op(normalise, *arguments(4))
    assert torch.Tag.cudagraph_unsafe in op._opoverload.tags


@pytest.mark.usefixtures("interpreting")
def test_results_are_aligned_and_are_not_the_functions_own_arrays():
    table = np.arange(8, dtype=np.float32)

    def parts(x):
        chosen = table
        for _ in range(len(x) - 5):
            chosen = chosen + 1
        return (x + 1)[1:], x.sum(), table, table[4:], chosen

    results = custom_op(ts.jit(parts, dynamic=True))(torch.zeros(5))
    assert [result.data_ptr() % 16 for result in results] == [0] * 5
    assert results[0].tolist() == [1] * 4
    for result in results:
        result.zero_()  # Inductor reuses a result's memory.
    assert table.tolist() == list(range(8))


@pytest.fixture
def loaded(tmp_path, interpreting):
    weight = np.arange(6, dtype=np.float32).reshape(3, 2)

    def project(x, seen, rows, *, relu=True):
        seen += len(x)
        y = x @ weight
        return np.maximum(y, 0) if relu else y, np.ones((rows, len(weight)))

    f = ts.jit(
        lambda *, x, seen, rows, relu=True: project(x, seen, rows, relu=relu), dynamic={"x": 0}
    )
    f.compile(x=torch.ones(4, 3), seen=torch.zeros(1), rows=2).save(tmp_path / "f.tsp")
    program = ts.load(tmp_path / "f.tsp")
    (tmp_path / "f.tsp").unlink()
    return custom_op(program), torch.from_numpy(weight)


def test_a_loaded_program_is_an_operator(loaded):
    op, weight = loaded

    @torch.compile(fullgraph=True, dynamic=True, backend="aot_eager")
    def model(x, seen):
        y, ones = op(x=x.sin(), seen=seen, rows=len(x) + 1)
        return y, ones.sum()

    seen = torch.zeros(1)
    for rows in (4, 9):
        x = torch.randn(rows, 3)
        y, count = model(x, seen)
        torch.testing.assert_close(y, (x.sin() @ weight).relu())
        assert count == 3 * (rows + 1)
    assert seen == 13
    assert set(torch.library.opcheck(op, (x, seen, 2, True)).values()) == {"SUCCESS"}


def test_a_loaded_program_takes_only_what_it_was_compiled_for(loaded):
    op, seen = loaded[0], torch.zeros(1)
    with pytest.raises(TypeError, match="relu is False, but the program was compiled for True"):
        op(x=torch.ones(2, 3), seen=seen, rows=1, relu=False)
    with pytest.raises(TypeError, match=r"x is torch.int64\[2, 3\], but .* float32\[\?, 3\]"):
        op(x=torch.ones(2, 3).long(), seen=seen, rows=1)
    with pytest.raises(ValueError, match=r"x is torch.float32\[2, 4\], but"):
        op(x=torch.ones(2, 4), seen=seen, rows=1)


def test_a_made_up_name_tells_apart_functions_with_other_results():
    """Inductor's cache, which outlives the process, goes by the name."""

    def suffix(f):
        return custom_op(ts.jit(f, dynamic=True), torch.ones(4))._name.rpartition("_")[2]

    same, others = [lambda x: x + 1, lambda x: x * 2], [lambda x: x[1:], lambda x: x > 0]
    assert len({*map(suffix, same)}) == 1
    assert len({*map(suffix, same + others)}) == 3
