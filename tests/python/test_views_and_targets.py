"""What is a view and what a copy, and the dtype that a target gives to what is stored in it."""

import numpy as np
import pytest
from conformance import agree, interpreted, source_of

import tilestitch as ts


def cube():
    return np.arange(1.0, 25).reshape(2, 3, 4)


def after_a_write(make):
    """Shows whether `make` gives a view."""

    def f(a):
        made = make(a)
        a *= -1
        return made * 1

    return f


MADE = [
    lambda a: np.diag(a[0]),
    lambda a: np.diag(a[0], -1),
    lambda a: np.diag(a[0, 0]),
    lambda a: np.float64(a),
    lambda a: np.float64(a[0, 0, 0, ...]),
    lambda a: np.float32(a),
    lambda a: np.asarray(a, float),
    lambda a: np.array(a),
    lambda a: np.array(a, copy=None),
    lambda a: np.array(a, np.float32, copy=False),
    lambda a: np.array([a]),
    lambda a: a.astype(float),
    lambda a: a.astype(float, copy=False),
    lambda a: np.ascontiguousarray(a),
    lambda a: np.ascontiguousarray(a[0, 0, 0, ...]),
    lambda a: np.atleast_2d(a[0, 0]),
    lambda a: np.einsum("ijk->kij", a),
    lambda a: np.einsum("ii->i", a[0, :, :3]),
    lambda a: np.einsum("ijk->kij", a, dtype=float),
    lambda a: np.diff(a, 0),
    lambda a: np.round(a),
    lambda a: np.clip(a, None, None),
    lambda a: np.nan_to_num(a),
    lambda a: +a,
    lambda a: a.flatten(),
    lambda a: a.sum(axis=()),
    lambda a: np.roll(a, 0),
    lambda a: np.roll(a, (), ()),
    lambda a: np.tile(a, 1),
    lambda a: np.repeat(a, 1, 0),
    lambda a: np.pad(a, 0),
    lambda a: np.take(a, 1, 0),
    lambda a: a[np.array(1)],
    lambda a: np.concatenate([a]),
    lambda a: np.append(a, []),
    lambda a: np.column_stack([a[0]]),
    lambda a: np.meshgrid(a[0, 0])[0],
    lambda a: np.histogram(a, a[0, 0])[1],
    lambda a: np.split(a, 1)[0],
    lambda a: np.broadcast_to(a, (2, 2, 3, 4)),
    lambda a: np.tensordot(a, 1.0, 0),
    lambda a: np.round(a.view(np.int64)),
    lambda a: np.ix_(a[0, 0].view(np.int64))[0],
    lambda a: np.floor(a.view(np.int64)),
    lambda a: sum([a]),
]


@pytest.mark.parametrize("make", MADE, ids=source_of)
def test_a_view_is_a_view_and_a_copy_a_copy(make):
    agree(after_a_write(make), cube())


@pytest.mark.parametrize("interpret", [True, False])
def test_a_returned_view_aliases_its_argument(interpret):
    a = cube()[0]
    with ts.options(interpret=interpret):
        bits, diagonal = ts.jit(lambda a: (a.view(np.int64)[1:], np.diag(a, 1)))(a)
    a *= -1
    np.testing.assert_array_equal(bits, a.view(np.int64)[1:], strict=True)
    np.testing.assert_array_equal(diagonal, np.diag(a, 1), strict=True)


def test_a_diagonal_is_read_only():
    def f(a):
        np.diag(a)[0] = 1

    agree(f, np.eye(3))


def through_ravel(make):
    def f(a):
        b = make(a)
        b.ravel()[1] = -1
        return b

    return f


def through_reshape(make):
    def f(a):
        b = make(a)
        b.reshape((-1, *b.shape[2:]))[1] = -1
        return b

    return f


def transposed_back(a):
    """C-ordered in NumPy, but not here."""
    return (a.T + 1).T


LAID_OUT = [
    transposed_back,
    lambda a: a + 1,
    lambda a: a.T + 1,
    lambda a: a.T + a.T.copy(),
    lambda a: a.T * a.T[0],
    lambda a: np.exp(a.swapaxes(0, 1) * 0),
    lambda a: np.where(a.T > 3, a.T, 0),
    lambda a: a.T.astype(np.float32),
    lambda a: a.T.astype(np.float32, order="C"),
    lambda a: a.T.copy(),
    lambda a: np.copy(a.T),
    lambda a: np.array(a.T),
    lambda a: np.zeros_like(a.T),
    lambda a: np.full_like(a.T, 2),
    lambda a: a.T.sum(axis=1),
    lambda a: a.T.max(axis=0, keepdims=True)[0],
    lambda a: a.T.argmax(axis=1),
    lambda a: np.cumsum(a.T, axis=0),
    lambda a: np.sort(a.T),
    lambda a: np.argsort(a.T),
    lambda a: np.concatenate([a.T, a.T]),
    lambda a: np.stack([a[0].T, a[1].T]),
    lambda a: np.pad(a.T, 1),
    lambda a: np.roll(a.T, 1, 0),
    lambda a: np.tril(a[0].T),
    lambda a: np.clip(a.T, 2, 9),
    lambda a: np.diff(a.T),
    lambda a: np.repeat(a.T, 2, 0),
    lambda a: a[:, [0, 2]],
    lambda a: a[0][:, [0, 2]],
    lambda a: a.T[[0, 2]],
    lambda a: np.take(a, [0, 2], 1),
    lambda a: a[0].T @ a[1],
    lambda a: np.add.outer(a[0].T, a[0, 0]),
    lambda a: np.einsum("ij,ij->ji", a[0], a[1]),
    lambda a: np.einsum("ijk->ki", a),
    lambda a: a.T + 1 if a[0, 0, 0] > 0 else a.T - 1,
]
ARGUMENTS = [
    cube,
    lambda: np.asfortranarray(cube()),
    lambda: np.repeat(cube(), 2, 2)[..., ::2],
    lambda: cube().swapaxes(0, 1).copy().swapaxes(0, 1),
]


@pytest.mark.parametrize("make", LAID_OUT)
def test_ravel_and_reshape_follow_numpys_layout(make, interpreting):
    for f in (through_ravel(make), through_reshape(make)):
        for argument in ARGUMENTS:
            try:
                got = ts.jit(f)(argument())
            except (ts.CompileError, ValueError) as error:
                assert "show" in str(error)
                is_ordinary = argument is cube and make(cube()).flags.c_contiguous
                assert not is_ordinary or make is transposed_back
            else:
                np.testing.assert_array_equal(got, f(argument()))


def test_a_strided_argument_in_c_order_still_gives_a_view():
    for dynamic in (None, True):
        got = interpreted(through_ravel(lambda a: a + 1), ARGUMENTS[2](), dynamic=dynamic)
        assert got[0, 0, 1] == -1


@pytest.mark.parametrize("argument", ARGUMENTS)
def test_any_layout_can_be_reshaped_and_read(argument):
    agree(lambda a: ((a + 1).ravel(), (a.T + 1).T.reshape(-1)), make_args=lambda: (argument(),))


INTO_OUT = [
    lambda x, out: np.sum(x, axis=0, out=out[0]),
    lambda x, out: x[:2].prod(axis=0, out=out[0]),
    lambda x, out: np.add.reduce(x, out=out[0]),
    lambda x, out: np.cumsum(x, axis=0, out=out),
    lambda x, out: np.max(x, axis=0, out=out[0], initial=1000),
    lambda x, out: np.einsum("ij,ij->j", x, x, out=out[0]),
    lambda x, out: np.concatenate([x[:50], x[50:] > 0], out=out),
    lambda x, out: np.add(x, x, out=out),
    lambda x, out: np.matmul(x[:1, :1], x[:1], out=out[:1]),
]


@pytest.mark.parametrize("f", INTO_OUT, ids=source_of)
@pytest.mark.parametrize(
    ("given", "wanted"), [(np.float16, np.float32), (np.int8, np.int32), (np.int8, np.float64)]
)
def test_out_decides_the_dtype_where_it_does_in_numpy(f, given, wanted):
    x = np.full((100, 2), 1000 if given is np.float16 else 100, given)
    agree(f, x, np.zeros((100, 2), wanted))


def test_mean_and_spread_into_a_wider_out():
    def f(x, out):
        x.mean(axis=0, out=out[0])
        x.var(axis=0, out=out[1])

    agree(f, np.array([[2000.0], [2001], [2002], [2004]], np.float32), np.zeros((2, 1)), ulps=2**30)
    agree(lambda x, out: x.mean(out=out), np.array([2048, 2050], np.float16), np.zeros(()))


def stores(target, k):
    target[:2] = [2**63 + 1, 1]
    target[2:4] = (k, 2**63 + 3)
    target[[4, 5]] = [2**63 + 5, k]
    return np.array([[k, 2**63 + 1]], np.uint64), np.uint64([2**63 + 1, k])


def test_a_list_goes_straight_to_its_dtype():
    agree(stores, np.zeros(6, np.uint64), 3)
    agree(lambda k: np.array([k, 0.5], np.int64), 2**60 + 1)
    for k in (3, 300, -1):
        agree(lambda k: np.array([1, k], np.uint8), k)
