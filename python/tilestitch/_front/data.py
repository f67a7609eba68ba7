"""What plain Python and NumPy may be given while compiling.

They must never look into an opaque object behind the guards' back. So each way in has a door:
`as_data` for NumPy, `as_key` for hashing, `contents` for iteration, and `run` for all the rest.
"""

import enum
import functools
import operator
import types
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from tilestitch._core import CompileError
from tilestitch._front import numba_names, tree
from tilestitch._front.attributes import is_users, user_method
from tilestitch._front.composed.arrays import Flat
from tilestitch._front.growing import Growing
from tilestitch._front.libraries import instead_of_object, is_library, name_of
from tilestitch._front.outside import MISSING, class_member, is_collection
from tilestitch._front.session import NeedsConstantError, current
from tilestitch._front.traced import Number, RunTimeRange, Traced
from tilestitch._packed import Packed

IMMUTABLE = (
    Number
    | str
    | bytes
    | range
    | slice
    | frozenset  # type: ignore[type-arg]
    | enum.Enum
    | np.dtype
    | np.finfo
    | np.iinfo
    | np.ufunc
    | types.EllipsisType
    | types.NotImplementedType
    | types.GenericAlias
    | types.UnionType
    | None
)
DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
# NumPy's functions defer to these.
_NUMPY_HOOKS = (
    "__array__ __array_interface__ __array_function__ __array_ufunc__ __array_wrap__ all any "
    "argmax argmin argsort clip cumprod cumsum max mean min ndim nonzero prod repeat reshape round "
    "shape size squeeze std sum swapaxes take transpose var"
)
_COPY_MODES = {"ALWAYS": True, "IF_NEEDED": None, "NEVER": False}


def _is_atom(obj: object) -> bool:
    return type(obj) in (int, float, bool, str, type(None)) or isinstance(obj, Traced)


def is_transparent(obj: object) -> bool:
    """Whether its own state, if not that of its parts, is known without another guard."""
    if isinstance(obj, IMMUTABLE | Traced | RunTimeRange | type) or tree.has_items(obj):
        return True
    ours = isinstance(obj, set | tuple | Iterator) and current().control.ownership.owns(obj)
    return ours or (isinstance(obj, DICT_VIEWS) and not current().outside.knows(obj))


def misuse(obj: object) -> str:
    advice = instead_of_object(obj, current().outside.name_of(obj)) or (
        "Use arrays, numbers, tuples, lists, dicts or dataclasses."
    )
    return f"a {type(obj).__name__} cannot be used in this way in a compiled function. {advice}"


def require_transparent(obj: object) -> None:
    if not is_transparent(obj):
        raise CompileError(misuse(obj))


def is_observable(obj: object) -> bool:
    """Whether it is a collection from outside that is not a container, such as a deque."""
    return (
        is_collection(obj) and not is_transparent(obj) and not current().control.ownership.owns(obj)
    )


def observed(obj: object, read: Callable[[Any], Any], spelling: str) -> Any:
    outside = current().outside
    return outside.resolve(outside.observe(obj, read, spelling))


def contents(obj: Any) -> Any:
    """The object itself, or a container of what a collection from outside holds."""
    if is_observable(obj):
        return observed(obj, dict if isinstance(obj, Mapping) else list, "")
    if isinstance(obj, Growing):
        raise obj.needs_length()
    require_transparent(obj)
    return obj


def is_function(obj: object) -> bool:
    return callable(obj) and is_library(type(obj)) and not isinstance(obj, type | np.ufunc)


def _has_say_in_numpy(kind: type) -> bool:
    return any(class_member(kind, name) is not MISSING for name in _NUMPY_HOOKS.split())


def as_data(obj: Any) -> Any:
    """An operand of NumPy: arrays, constants, and sequences of them."""
    kind = type(obj)
    if _is_atom(obj):
        return obj
    if numba_names.is_type(obj):
        return numba_names.dtype_of(obj)
    if isinstance(obj, Growing):
        return obj.as_array()
    if kind is Flat:
        return current().call(Flat.copy, obj)
    if kind is Packed:
        return current().call(Packed.unpack, obj)
    if kind is slice:
        return slice(*map(as_data, (obj.start, obj.stop, obj.step)))
    if kind is np._CopyMode:
        return _COPY_MODES[obj.name]
    if isinstance(obj, RunTimeRange):
        raise NeedsConstantError("this range is known only at run time; use `np.arange` instead")
    is_plain = is_library(kind) or isinstance(obj, IMMUTABLE | type) or not _has_say_in_numpy(kind)
    if tree.has_items(obj) and not isinstance(obj, dict) and is_library(kind):
        parts = [as_data(part) for part in obj]
        return obj if all(map(operator.is_, parts, obj)) else kind(parts)
    if tree.is_named_tuple(obj) and class_member(kind, "__array__") is MISSING:
        return tuple(map(as_data, obj))
    if is_plain and is_transparent(obj):
        return obj
    if is_plain and (index := user_method(obj, "__index__")):
        return index()
    is_sequence = isinstance(obj, Sequence) or (
        user_method(obj, "__len__") and user_method(obj, "__getitem__")
    )
    # A buffer, such as an `array.array`, would give NumPy a dtype of its own.
    if is_plain and is_sequence and not isinstance(obj, Mapping) and not _is_buffer(obj):
        return as_data(current().call(tuple if isinstance(obj, tuple) else list, obj))
    name = current().outside.name_of(obj)
    advice = instead_of_object(obj, name) or "Convert it outside the compiled function."
    raise TypeError(f"expected an array or a number, but {name} is a {kind.__name__}. {advice}")


def all_as_data(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of a call. A function among them is left for the callee to refuse or wrap."""

    def convert(obj: object) -> Any:
        return obj if is_function(obj) else as_data(obj)

    return tuple(map(convert, args)), {name: convert(value) for name, value in kwargs.items()}


def _is_buffer(obj: Any) -> bool:
    try:
        memoryview(obj).release()
    except TypeError:
        return False
    return True


def as_key(obj: Any) -> Any:
    """A key of a dict, or a member of a set."""
    if _is_atom(obj):
        return obj
    outside, hashing = current().outside, class_member(type(obj), "__hash__")
    if hashing is None:
        return obj
    if isinstance(obj, tuple | frozenset) and not is_users(hashing):
        parts = [as_key(part) for part in obj]
        return obj if all(map(operator.is_, parts, obj)) else tuple(parts)
    if is_users(hashing):
        if not _holds_run_time_values(obj):
            run(hash, obj)
    elif tree.is_dataclass_instance(obj) and hashing is not object.__hash__:
        for part in tree.children(obj).values():
            as_key(part)
        return obj
    return outside.pin(obj)


def _parts(obj: Any) -> list[Any]:
    if isinstance(obj, dict):
        return [*obj, *obj.values()]
    if isinstance(obj, slice):
        return [obj.start, obj.stop, obj.step]
    if tree.is_dataclass_instance(obj):
        return list(tree.children(obj).values())
    is_iterable = isinstance(obj, (list, tuple, Set, *DICT_VIEWS))
    return list(obj) if is_iterable else []


def _has_code(kind: type) -> bool:
    """Whether Python could run the user's code, or read an attribute, by way of such an object."""
    bases = [base for base in kind.__mro__ if not is_library(base)]
    return any(
        name.startswith("__") and is_users(member) and name not in ("__init__", "__post_init__")
        for base in bases
        for name, member in vars(base).items()
    )


def opaque_parts(obj: object) -> Iterator[object]:
    """Those through which plain Python could read what has no guard."""
    if _is_atom(obj):
        return
    is_copy = tree.is_dataclass_instance(obj) and current().control.ownership.owns(obj)
    if isinstance(obj, type):
        if not is_library(obj):
            yield obj
    elif not (is_copy or is_transparent(obj)) or _has_code(type(obj)):
        yield obj
    else:
        for part in _parts(obj):
            yield from opaque_parts(part)


def _snapshot(obj: Any) -> Any:
    """The function may change its containers later."""
    if current().outside.origin(obj) and _has_code(type(obj)):
        if any(map(_holds_run_time_values, _parts(obj))):
            return current().outside.pin(obj)
        current().outside.keep_attributes(obj)
    if tree.is_container(obj) or type(obj) is set:
        return tree.rebuilder(obj)([_snapshot(part) for part in tree.children(obj).values()])
    return current().outside.pin(obj)


def _holds_run_time_values(obj: object) -> bool:
    session = current()
    if isinstance(obj, Traced | Iterator) or type(obj).__module__.startswith("tilestitch._front"):
        return True
    if session.outside.knows(obj) and not session.outside.origin(obj):
        return False
    if session.outside.origin(obj) and _has_code(type(obj)):
        return False
    is_record = session.control.ownership.is_record(obj)
    parts = tree.children(obj).values() if is_record else _parts(obj)
    return any(map(_holds_run_time_values, parts))


def repeated(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a pure function now and at each call, as a guard."""
    name, outside = name_of(function), current().outside
    if _holds_run_time_values((args, kwargs)):
        raise NeedsConstantError(
            f"{name} would run as plain Python here, which cannot see run-time values. Give it "
            "only constants, or call it outside the compiled function."
        )
    evaluate = functools.partial(outside.pin(function), *_snapshot(args), **_snapshot(kwargs))
    return outside.resolve(outside.repeat(evaluate, f"{name}(...)"))


def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a pure function of Python's. If it may look into an opaque object, that is guarded."""
    if next(opaque_parts((args, kwargs)), MISSING) is MISSING:
        return current().control.ownership.made_if_mutable(function(*args, **kwargs))
    return repeated(function, *args, **kwargs)


def with_arrays_traced(result: Any) -> Any:
    """What NumPy has computed from constants."""
    if isinstance(result, np.ndarray):
        if type(result) is not np.ndarray:
            raise CompileError(
                f"a {type(result).__name__} is not supported, since its operations are not "
                "ndarray's; use `np.array`, and `@` for a matrix product"
            )
        return current().outside.constant_array(result)
    if tree.has_items(result):
        parts = [with_arrays_traced(part) for part in tree.children(result).values()]
        result = tree.rebuilder(result)(parts)
    return current().control.ownership.made_if_mutable(result)
