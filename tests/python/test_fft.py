"""np.fft, for every kind of length and layout."""

import numpy as np
import pytest
from conformance import agree, flatten, interpreted, source_of
from numpy import fft

import tilestitch as ts

# Each radix, a large prime, and what is folded: evenly, around a prime, and after padding.
LENGTHS = [
    *range(1, 20),
    30,
    49,
    61,
    64,
    67,
    121,
    128,
    134,
    211,
    400,
    1024,
    1031,
    16 * 131,
    10007,
    30000,
]


def signal(*shape, dtype=complex):
    rng = np.random.default_rng(shape)
    x = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return (x if np.dtype(dtype).kind == "c" else 9 * x.real).astype(dtype)


def assert_close(got, want):
    for ours, theirs in zip(flatten(got), flatten(want), strict=True):
        if isinstance(theirs, np.ndarray):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            allowed = 40 * np.finfo(theirs.dtype).eps * np.abs(theirs).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=allowed)


def every_form(z, axis):
    n = z.shape[axis]
    real = (
        fft.rfft(z.real, axis=axis),
        fft.ihfft(z.imag.copy(), axis=axis),
        fft.fft(z.real, axis=axis),
    )
    return fft.fft(z, axis=axis), fft.ifft(z, axis=axis), fft.irfft(z, n, axis), *real


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("axis", [0, 1])
def test_every_length(axis, dtype):
    compiled = ts.jit(every_form, dynamic=True, static="axis")
    for n in LENGTHS:
        for rows in (0, 1, 19) if n < 5000 else (2,):
            z = signal(*((rows, n) if axis else (n, rows)), dtype=dtype)
            assert_close(compiled(z, axis), every_form(z, axis))


CASES = [
    lambda x: (
        fft.fft(x, 3),
        fft.ifft(x, 11, 0, "ortho"),
        fft.hfft(x, norm="forward"),
        fft.irfft(x),
    ),
    lambda x: (fft.fft2(x), fft.ifft2(x, (3, 9)), fft.fftn(x), fft.ifftn(x, (4, -1), (0, 2))),
    lambda x: (
        fft.rfft2(x.real),
        fft.irfft2(x),
        fft.rfftn(x.real, axes=(2, 0)),
        fft.irfftn(x, x.shape, (0, 1, 2)),
    ),
    lambda x: (fft.fft(x.T[::-1]), fft.fft(x[0, 0] * 2 + 1), abs(fft.fft(x[:, ::2], axis=1)) ** 2),
    lambda x: (
        fft.fftshift(x * 1.0),
        fft.ifftshift(x * 1.0, 1),
        fft.fftfreq(len(x), 0.5),
        fft.rfftfreq(len(x)),
    ),
    lambda x: (
        [fft.ifft(fft.fft(row) * 2) for row in (x[0], x[1])]
        + [fft.fft(x, out=np.empty(x.shape, complex))[:0]]
    ),
]


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128, np.float32, np.float64, np.int16])
@pytest.mark.parametrize("f", CASES, ids=source_of)
def test_arguments(f, dtype):
    x = signal(5, 4, 6, dtype=dtype)
    assert_close(interpreted(f, x), f(x))
    assert_close(interpreted(f, x, dynamic=True), f(x))


def test_compiled_arguments():
    def f(x):
        return [case(x) for case in CASES]

    x = signal(5, 18, 6)
    assert_close(ts.jit(f)(x), f(x))


def test_inside_a_loop():
    def evolve(psi, phase, steps):
        for _ in range(steps):
            psi = fft.ifft(fft.fft(psi) * phase) * np.exp(0.1j * abs(psi) ** 2)
        return psi

    psi = signal(200)
    np.testing.assert_allclose(
        ts.jit(evolve)(psi, np.exp(1j * psi.real), 9), evolve(psi, np.exp(1j * psi.real), 9)
    )


def test_a_row_is_not_touched_by_another():
    x = signal(20, 16, dtype=float)
    x[3, 5], x[4] = np.nan, 1e200
    kept = np.r_[:3, 5:20]
    assert_close(ts.jit(lambda x: fft.rfft(x))(x)[kept], fft.rfft(x[kept]))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: fft.fft(x[:0]),
        lambda x: fft.irfft(x[:1]),
        lambda x: fft.fft(x, -1),
        lambda x: fft.fft(x, axis=1),
        lambda x: fft.fft(x, norm="none"),
        lambda x: fft.rfft(x),
    ],
    ids=source_of,
)
def test_errors(f):
    agree(f, signal(4))


def test_a_saved_program(tmp_path):
    x = signal(3, 12, dtype=float)
    ts.jit(lambda x: fft.irfft(fft.rfft(x) * 2), dynamic=True).compile(x).save(tmp_path / "f.tsp")
    assert_close(ts.load(tmp_path / "f.tsp")(x), 2 * x)
    with ts.options(interpret=True):
        assert_close(ts.load(tmp_path / "f.tsp")(x), 2 * x)
