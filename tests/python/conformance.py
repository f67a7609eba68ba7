"""Compares the values, types and errors of a jitted function with those of the plain one."""

import copy
import dataclasses
import inspect
import os
import warnings

import ml_dtypes
import numpy as np
from hypothesis import settings

import tilestitch as ts

BF16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [np.dtype(np.float16), BF16, np.dtype(np.float32), np.dtype(np.float64)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
ERRORS = (IndexError, ZeroDivisionError, OverflowError, TypeError, ValueError)

# `make fuzz` draws more and fresh examples, and compiles what is otherwise only interpreted.
FUZZING = "TILESTITCH_FUZZ" in os.environ
examples = settings(
    max_examples=500 if FUZZING else 150, deadline=None, derandomize=not FUZZING, database=None
)


def source_of(function):
    """A name for a case that is a lambda on a line of its own."""
    return inspect.getsource(function).partition(": ")[2].strip(" ,\n")


def sample(*shape, dtype=np.float32):
    """Small numbers with repeats, whose sums and products are mostly exact."""
    low = 0 if np.dtype(dtype).kind in "ub" else -4
    return np.random.default_rng(shape).integers(low, 5, shape).astype(dtype)


def extremes(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        small = [-7, -2, -1] if info.min else []
        return np.array([info.min, *small, 0, 1, 2, 3, 7, 64, info.max - 1, info.max], dtype)
    info = ml_dtypes.finfo(dtype)
    positive = [0, info.smallest_subnormal, 0.1, 0.5, 1, 2.5, 3, 10, 1000, info.max, np.inf]
    return np.array([*positive, *(-x for x in positive), np.nan], dtype)


def flatten(result):
    """The leaves, with the type and keys of each container before its own."""
    if dataclasses.is_dataclass(type(result)):
        return [type(result), *flatten(vars(result))]
    if isinstance(result, dict):
        return [type(result), *result, *flatten(list(result.values()))]
    if isinstance(result, tuple | list):
        return [type(result), *(leaf for part in result for leaf in flatten(part))]
    return [result]


def outcome(function, make_args):
    """The results and then the arguments, or else the kind of error."""
    args = make_args()
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return flatten([function(*args), args])
    except ERRORS as error:
        # An AxisError is both, and ours is a ValueError.
        kinds = [kind for kind in ERRORS if isinstance(error, kind)]
        return kinds[-1], error


def assert_equal(got, want, ulps, label):
    assert type(got) is type(want), label
    if not isinstance(want, np.ndarray | np.generic | int | float | complex):
        assert got == want, label
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    if want.dtype.kind == "c":  # The error of each part is relative to the whole.
        eps = float(np.finfo(want.dtype).eps)
        np.testing.assert_allclose(got, want, ulps * eps, ulps * eps, err_msg=label)
        return
    if want.dtype not in FLOATS:
        np.testing.assert_array_equal(got, want, label)
        return
    info = ml_dtypes.finfo(want.dtype)
    rtol, atol = ulps * float(info.eps), ulps * float(info.smallest_subnormal)
    np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, atol, err_msg=label)


def agree(function, *args, ulps=0, make_args=None, dynamic=(False, True), interpret=True):
    """`make_args` is for arguments whose strides matter."""
    make_args = make_args or (lambda: copy.deepcopy(args))
    want = outcome(function, make_args)
    for all_axes in dynamic:
        with ts.options(interpret=interpret and not FUZZING):
            got = outcome(ts.jit(function, dynamic=all_axes or None), make_args)
        if isinstance(want, tuple) or isinstance(got, tuple):
            assert got[0] is want[0], [result for result in (got, want) if type(result) is tuple]
            continue
        for i, (ours, theirs) in enumerate(zip(got, want, strict=True)):
            assert_equal(ours, theirs, ulps, f"value {i}, dynamic={all_axes}")


def agree_compiled(cases, *args, ulps=0):
    """Compiles, as one function, all the cases that NumPy accepts for these arguments."""
    valid = [case for case in cases if isinstance(outcome(case, lambda: copy.deepcopy(args)), list)]
    assert valid

    def all_cases(*values):
        return [case(*values) for case in valid]

    agree(all_cases, *args, ulps=ulps, dynamic=[True], interpret=False)


def interpreted(function, *args, **jit_options):
    with ts.options(interpret=True):
        return ts.jit(function, **jit_options)(*args)
