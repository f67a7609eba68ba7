"""Warns where a function that is given PyTorch's tensors would mean something else to PyTorch."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tilestitch import _core
from tilestitch._core import CompileError
from tilestitch._front.libraries import equivalent_of, package_of
from tilestitch._front.session import current
from tilestitch._front.table import BoundMethod, array_attribute
from tilestitch._front.traced import Traced

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Difference = tuple[str, str] | None
"""What it means in NumPy and not in PyTorch, and spellings that have one meaning."""


def _warn(text: str, difference: Difference) -> None:
    if difference is None:
        return
    session = current()
    file, line = session.control.line
    message = (
        f"{session.control.place}: {text} has NumPy's meaning here, though the function is given "
        f"PyTorch tensors: {difference[0]}. {difference[1]}."
    )
    session.ambiguities[file, line, message] = None


def _is_watched(obj: object) -> bool:
    """Whether PyTorch would have a tensor here, in code that the user wrote."""
    session = current()
    return (
        session.outside.has_tensors
        and not session.control.is_composing
        and isinstance(obj, Traced)
        and obj.value.kind is not _core.Kind.Weak
    )


def _is_integer(obj: object) -> bool:
    return isinstance(obj, int | np.integer) and not isinstance(obj, bool)


def _axis(args: Args, kwargs: Kwargs) -> Any:
    return args[0] if args else kwargs.get("axis")


def _transpose(name: str, x: Traced, args: Args, kwargs: Kwargs) -> Difference:
    if len(args) != 2 or not all(map(_is_integer, args)):
        return None
    if x.value.ndim == 2 and [axis % 2 for axis in args] == [1, 0]:
        return None
    return (
        "it lists the new order of all the axes, and does not swap two",
        f"Write `x.swapaxes({args[0]}, {args[1]})` to swap, or `np.permute_dims(x, axes)`",
    )


def _spread(name: str, x: Traced, args: Args, kwargs: Kwargs) -> Difference:
    if "ddof" in kwargs or len(args) > 3:
        return None
    return (
        "it divides by n, and not by n - 1",
        f"Write `x.{name}(axis, ddof=1)` for PyTorch's result, or `ddof=0` for this one",
    )


def _extreme(name: str, x: Traced, args: Args, kwargs: Kwargs) -> Difference:
    axis = _axis(args, kwargs)
    if axis is None or isinstance(axis, tuple) or kwargs.keys() & {"initial", "where"}:
        return None
    return (
        "it gives the values alone, and not the values and their indices",
        f"Write `np.{name}(x, axis)` and `np.arg{name}(x, axis)`, or `np.{name}imum(x, y)` of two",
    )


def _sort(name: str, x: Traced, args: Args, kwargs: Kwargs) -> Difference:
    return (
        "it sorts in place and gives None, and not the values and their indices",
        "Write `np.sort(x, axis)` and `np.argsort(x, axis)`, or `x[...] = np.sort(x, axis)`",
    )


def _argsort(name: str, x: Traced, args: Args, kwargs: Kwargs) -> Difference:
    if len(args) < 2 or not isinstance(args[1], bool):
        return None
    return "its second parameter is not `descending`", "Write `np.argsort(-x, axis)` to descend"


def _repeat(name: str, x: Traced, args: Args, kwargs: Kwargs) -> Difference:
    if "axis" in kwargs:
        return None
    return (
        "it repeats each element, and not the whole array",
        "Write `np.tile(x, counts)` for PyTorch's result, or `np.repeat(x, count, axis)`",
    )


def _view(name: str, x: Traced, args: Args, kwargs: Kwargs) -> Difference:
    if args and (_is_integer(args[0]) or isinstance(args[0], Traced | tuple | list)):
        return "it takes a dtype, and not a shape", "Write `x.reshape(shape)`"
    return None


def _squeeze(name: str, x: Traced, args: Args, kwargs: Kwargs) -> Difference:
    given, shape = _axis(args, kwargs), x.value.shape()
    axes = given if isinstance(given, tuple) else (given,)
    known = [axis for axis in axes if _is_integer(axis) and -len(shape) <= axis < len(shape)]
    if all(shape[axis].constant() == 1 for axis in known):
        return None
    return (
        "an axis whose length is not 1 is an error, and is not left as it is",
        "Write `np.squeeze(x, axis)`, under `if x.shape[axis] == 1` if it may be longer",
    )


def _nonzero(name: str, x: Traced, args: Args, kwargs: Kwargs) -> Difference:
    return (
        "it gives a tuple of an array for each axis, and not one matrix",
        "Write `np.argwhere(x)` for PyTorch's result, or `np.where(x)` for this one",
    )


def _flatten(name: str, x: Traced, args: Args, kwargs: Kwargs) -> Difference:
    if not args or not _is_integer(args[0]):
        return None
    return "it takes an order, and not a first axis", "Write `x.reshape(len(x), -1)` or the like"


def _keeping(name: str, x: Traced, args: Args, kwargs: Kwargs) -> Difference:
    if len(args) < 2 or not isinstance(args[1], bool):
        return None
    return "its second parameter is not `keepdim`", f"Write `x.{name}(axis, keepdims={args[1]})`"


_METHODS: dict[str, Callable[[str, Traced, Args, Kwargs], Difference]] = {
    "transpose": _transpose,
    "var": _spread,
    "std": _spread,
    "max": _extreme,
    "min": _extreme,
    "sort": _sort,
    "argsort": _argsort,
    "repeat": _repeat,
    "view": _view,
    "squeeze": _squeeze,
    "nonzero": _nonzero,
    "flatten": _flatten,
    **dict.fromkeys(("sum", "prod", "mean", "any", "all", "argmax", "argmin"), _keeping),
}
_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "correction": "ddof", "unbiased": "ddof"}


def _call_method(name: str, x: Traced, method: BoundMethod, /, *args: Any, **kwargs: Any) -> Any:
    for keyword in kwargs.keys() & _KEYWORDS.keys():
        raise CompileError(
            f".{name} is NumPy's method here, even of a tensor; write `{_KEYWORDS[keyword]}=` for "
            f"`{keyword}=`"
        )
    if name in _METHODS:
        _warn(f"`.{name}`", _METHODS[name](name, x, args, kwargs))
    return method(*args, **kwargs)


def attribute(x: Traced, name: str) -> Any:
    """`x.name`."""
    if not _is_watched(x):
        return array_attribute(x, name)
    if not hasattr(x.python_type(), name) and hasattr(sys.modules["torch"].Tensor, name):
        equivalent = equivalent_of(f"torch.{name}")
        raise AttributeError(
            f"{x.label} is a NumPy array here, even if a tensor is given, and has no .{name}; "
            + (f"write `{equivalent}`" if equivalent else "use the functions in docs/language.md")
        )
    if name == "size":
        advice = "Write `x.shape` or `x.shape[axis]`, or `np.size(x)` for that number"
        _warn("`.size`", ("it is the number of elements, and not a method", advice))
    found = array_attribute(x, name)
    if isinstance(found, BoundMethod):
        return BoundMethod(functools.partial(_call_method, name, x, found))
    return found


_ONE_KIND = "Test for both, as in `isinstance(x, (np.ndarray, torch.Tensor))`, or pass a flag"


def check_class_test(obj: object, kinds: Any) -> None:
    """Of `isinstance(obj, kinds)`."""
    if not _is_watched(obj):
        return
    assert isinstance(obj, Traced)
    if issubclass(obj.python_type(), kinds) != issubclass(sys.modules["torch"].Tensor, kinds):
        _warn("a test of the class", ("every tensor is an ndarray or a NumPy scalar", _ONE_KIND))


def check_type(obj: object) -> None:
    """Of `type(obj)`."""
    if _is_watched(obj):
        _warn("`type`", ("every tensor is an ndarray or a NumPy scalar", _ONE_KIND))


def check_attribute_test(obj: object, name: str) -> None:
    """Of `hasattr(obj, name)`, and `getattr` with a default."""
    if not _is_watched(obj):
        return
    assert isinstance(obj, Traced)
    if hasattr(obj.python_type(), name) != hasattr(sys.modules["torch"].Tensor, name):
        difference = (
            "every tensor has the attributes of an ndarray",
            "Test outside, and pass a flag",
        )
        _warn(f"a test for `.{name}`", difference)


def check_comparison(a: object, b: object) -> None:
    """Of `==`, `is` and `in`."""
    for ours, theirs in ((a, b), (b, a)):
        is_pytorchs = type(theirs).__name__ == "dtype" and package_of(theirs) == "torch"
        if isinstance(ours, np.dtype) and is_pytorchs and current().outside.has_tensors:
            difference = "it is never equal to one of PyTorch's", "Write `x.dtype == np.float32`"
            _warn("`.dtype`", difference)
