"""What Python's attributes, items, operators and iteration do to the objects of a function."""

import enum
import functools
import inspect
import itertools
import operator
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tilestitch import _core
from tilestitch._core import CompileError
from tilestitch._front import traced, tree
from tilestitch._front.groups import TracedGroup
from tilestitch._front.outside import MISSING, Reference, is_instance
from tilestitch._front.session import MAX_UNROLL, current
from tilestitch._front.table import array_attribute, is_composed
from tilestitch._front.traced import Number, RunTimeRange, Traced, wrap

_LIBRARIES = {"numpy", "ml_dtypes", "tilestitch"}
_IMMUTABLE = (
    Number
    | complex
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
    | types.UnionType
    | None
)
_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


def package_of(obj: object) -> str:
    """The top-level package that a module, class or function belongs to."""
    name = obj.__name__ if inspect.ismodule(obj) else getattr(obj, "__module__", None)
    return (name or "").partition(".")[0]


def is_library(obj: object) -> bool:
    """Whether a module, class or function is taken as fixed, and not as the user's code."""
    name = obj.__name__ if inspect.ismodule(obj) else getattr(obj, "__module__", None) or ""
    if is_composed(obj) or (name.startswith("tilestitch.") and not name.startswith("tilestitch._")):
        return False  # These, and the models, are written in the language itself.
    return package_of(obj) in _LIBRARIES or package_of(obj) in sys.stdlib_module_names


def is_transparent(obj: object) -> bool:
    """Whether Python can work on the object now without reading state that has no guard."""
    if isinstance(obj, _IMMUTABLE | Traced | RunTimeRange | type) or tree.has_items(obj):
        return True
    ours = isinstance(obj, set | Iterator) and current().control.ownership.owns(obj)
    return ours or isinstance(obj, _DICT_VIEWS)


def require_transparent(obj: object) -> None:
    if not is_transparent(obj):
        raise CompileError(
            f"a {type(obj).__name__} cannot be used in this way in a compiled function; use "
            "arrays, numbers, tuples, lists, dicts or dataclasses"
        )


def user_method(obj: object, name: str) -> Callable[..., Any] | None:
    """A special method that the user's class defines, ready to be inlined."""
    function = getattr(type(obj), name, None)
    if not isinstance(function, types.FunctionType) or is_library(function):
        return None
    if isinstance(obj, enum.Enum) or function.__code__.co_filename == "<string>":
        return None  # A dataclass generates its methods.
    return functools.partial(current().inlined(function), obj)


def attribute(obj: Any, name: str) -> Any:
    """`obj.name`. Both `obj` and the result may be a `Reference`."""
    outside = current().outside
    if isinstance(obj, Reference):
        container = obj.container
        if tree.is_named_tuple(container) and name in container._fields:
            return outside.child(obj, container._fields.index(name), getattr(container, name))
        if not tree.has_items(container) and name in tree.children(container):
            return outside.child(obj, name, getattr(container, name))
        declared = inspect.getattr_static(type(container), name, None)
        if is_instance(container) and isinstance(declared, types.FunctionType | _core.Dispatcher):
            return outside.method(obj, name)
        obj = outside.resolve(obj)
    if isinstance(obj, super):
        return _inherited(obj, name)
    if isinstance(obj, Traced):
        return array_attribute(obj, name)
    if isinstance(obj, TracedGroup):
        return obj.attribute(name)
    if is_library(obj if isinstance(obj, type | types.ModuleType) else type(obj)) and (
        is_transparent(obj) or (inspect.ismodule(obj) and package_of(obj) in _LIBRARIES | {"math"})
    ):
        return getattr(obj, name)
    found = _user_attribute(obj, name)
    if found is MISSING:
        raise AttributeError(f"{type(obj).__name__!r} object has no attribute {name!r}")
    return found


def _inherited(proxy: Any, name: str) -> Any:
    """`super().name`."""
    classes = proxy.__self_class__.__mro__
    for base in classes[classes.index(proxy.__thisclass__) + 1 :]:
        if name in vars(base):
            if not is_library(base):
                current().outside.attribute(base, name)
            if isinstance(vars(base)[name], property):
                return current().inlined(vars(base)[name].fget)(proxy.__self__)
            break
    return getattr(proxy, name)


def _user_attribute(obj: Any, name: str) -> Any:
    session = current()
    owned = session.control.ownership.owns(obj)
    if isinstance(obj, type | types.ModuleType) or name in getattr(obj, "__dict__", ()):
        return getattr(obj, name) if owned else session.outside.attribute(obj, name)
    declared = inspect.getattr_static(type(obj), name, MISSING)
    if isinstance(declared, property) and isinstance(declared.fget, types.FunctionType):
        return session.inlined(declared.fget)(obj)
    if isinstance(declared, types.FunctionType | _core.Dispatcher):
        return session.outside.method(obj, name)
    if not owned and not tree.has_items(obj):
        return session.outside.attribute(obj, name)
    if isinstance(declared, functools.cached_property):
        return session.inlined(declared.func)(obj)
    if inspect.isdatadescriptor(declared) or inspect.isbuiltin(getattr(obj, name, None)):
        return getattr(obj, name, MISSING)
    return session.outside.attribute(type(obj), name)


def set_attribute(obj: Any, name: str, value: object) -> None:
    if isinstance(obj, Traced):
        raise CompileError(f"cannot assign to .{name} of an array; make a new view instead")
    declared = inspect.getattr_static(type(obj), name, None)
    if isinstance(declared, property) and isinstance(declared.fset, types.FunctionType):
        current().inlined(declared.fset)(obj, value)
    else:
        current().control.check_change(obj)
        setattr(obj, name, value)


def item(obj: Any, index: Any) -> Any:
    """`obj[index]`. Both `obj` and the result may be a `Reference`."""
    session = current()
    if isinstance(obj, Reference):
        container = obj.container
        by_key = isinstance(container, dict) and isinstance(index, str | int) and index in container
        if by_key or (type(container) in (list, tuple) and type(index) is int):
            return session.outside.child(obj, index, container[index])
        obj = session.outside.resolve(obj)
    if method := user_method(obj, "__getitem__"):
        return method(index)
    if isinstance(index, Traced) and _is_table(obj) and index.value.constant() is None:
        return _look_up(obj, index)
    if obj is not np.s_:
        require_transparent(obj)
    return session.control.ownership.made_if_mutable(obj[index])


def _is_table(obj: object) -> bool:
    """Whether it is a list or tuple of numbers, which a run-time integer may index."""
    return (
        isinstance(obj, list | tuple)
        and len(obj) > 0
        and all(isinstance(part, Traced | Number) and not traced.is_array(part) for part in obj)
    )


def _look_up(numbers: Sequence[Any], index: Traced) -> Any:
    if index.value.ndim or index.value.dtype.kind == "f":
        raise TypeError(f"{index.label} must be an integer to index a {type(numbers).__name__}")
    values = traced.values_of(numbers)
    table = _core.astype(traced.value_of(numbers), _core.result_type(values))
    element = _core.subscript(
        table.named(f"the {type(numbers).__name__}"), [_core.to_int(index.value)]
    )
    is_weak = all(value.kind is _core.Kind.Weak for value in values)
    return wrap(_core.item(element) if is_weak else element)


def set_item(obj: Any, index: object, value: object) -> None:
    if method := user_method(obj, "__setitem__"):
        method(index, value)
        return
    if not isinstance(obj, Traced | tuple):
        current().control.check_change(obj)
    obj[index] = value


def operate(function: Callable[..., Any], *operands: Any) -> Any:
    """One of Python's unary, binary or comparison operators."""
    name = function.__name__.rstrip("_")
    if method := user_method(operands[0], f"__{name}__"):
        return method(*operands[1:])
    if method := user_method(operands[-1], f"__r{name}__"):
        return method(operands[0])
    if function in (operator.eq, operator.ne):
        return equal(*operands) if function is operator.eq else _unequal(*operands)
    if any(isinstance(operand, Traced) for operand in operands):
        return traced.operate(function, *operands)
    for operand in operands:
        require_transparent(operand)
    return current().control.ownership.made_if_mutable(function(*operands))


def operate_in_place(function: Callable[..., Any], target: Any, operand: object) -> Any:
    """The value that an augmented assignment gives its target."""
    name = f"__i{function.__name__.rstrip('_')}__"
    if traced.is_array(target):
        traced.operate_in_place(function, target, operand)
        return target
    if method := user_method(target, name):
        return method(operand)
    if isinstance(target, list | dict | set):
        current().control.check_change(target)
        return getattr(operator, name)(target, operand)
    return operate(function, target, operand)


def _is_numeric(obj: object) -> bool:
    return isinstance(obj, Traced | Number | list | tuple)


def equal(a: Any, b: Any) -> Any:
    if isinstance(a, Traced) or isinstance(b, Traced):
        if _is_numeric(a) and _is_numeric(b):
            return traced.operate(operator.eq, a, b)
        if traced.is_array(a) or traced.is_array(b):
            raise CompileError("an array can be compared only with numbers; use `is` for None")
        return False
    if type(a) is type(b) and isinstance(a, list | tuple) and len(a) == len(b):
        # Such as two shapes with run-time lengths.
        return functools.reduce(operator.and_, map(truth, map(equal, a, b)), True)
    for operand in (a, b):
        compare: object = type(operand).__eq__
        if compare is not object.__eq__ and not current().control.ownership.owns(operand):
            require_transparent(operand)
    return a == b


def _unequal(a: Any, b: Any) -> Any:
    if (
        _is_numeric(a)
        and _is_numeric(b)
        and any(isinstance(x, Traced | np.generic) for x in (a, b))
    ):
        return traced.operate(operator.ne, a, b) if traced.contains_traced((a, b)) else a != b
    return negate(equal(a, b))


def contains(container: Any, member: Any) -> Any:
    if method := user_method(container, "__contains__"):
        return truth(method(member))
    if isinstance(container, Traced):
        matches = traced.value_of(equal(container, member))
        return truth(wrap(_core.reduce(_core.Reduction.any, matches, None, False, None, 0, None)))
    if isinstance(container, RunTimeRange) or (
        isinstance(container, range) and isinstance(member, Traced)
    ):
        span = RunTimeRange(container.start, container.stop, container.step)
        steps, rest = ((member - span.start) // span.step, (member - span.start) % span.step)
        return truth((rest == 0) & (steps >= 0) & (steps < span.length()))
    if traced.contains_traced((container, member)) and not isinstance(member, str):
        found = (truth(equal(member, candidate)) for candidate in iterate(container))
        return functools.reduce(operator.or_, found, False)
    require_transparent(container)
    return member in container


def identical(a: object, b: object) -> Any:
    if isinstance(a, Traced) and isinstance(b, Traced):
        raise CompileError(f"`{a.label} is {b.label}` is not supported; pass a flag instead")
    for value, other in ((a, b), (b, a)):
        if isinstance(value, Traced) and isinstance(other, bool) and value.python_type() is bool:
            return equal(value, other)
    return a is b


def truth(obj: Any) -> Any:
    """`bool(obj)`: a bool, or a traced one."""
    if isinstance(obj, Traced):
        return wrap(_core.to_bool(obj.value))
    if method := user_method(obj, "__bool__") or user_method(obj, "__len__"):
        return truth(method())
    if isinstance(obj, RunTimeRange):
        return truth(obj.length())
    if hasattr(type(obj), "__len__"):
        require_transparent(obj)
    return bool(obj)


def negate(obj: object) -> Any:
    return operate(operator.xor, truth(obj), True)


def iterate(obj: Any) -> Iterator[Any]:
    """The items, for unrolling."""
    control = current().control
    if method := user_method(obj, "__iter__"):
        obj = method()
    require_transparent(obj)
    if isinstance(obj, Iterator):
        control.check_change(obj)
    items = iter(obj)
    yield from itertools.islice(items, MAX_UNROLL)
    if next(items, MISSING) is not MISSING:
        raise CompileError(
            f"cannot unroll more than {MAX_UNROLL} iterations; put the data in an array, and "
            "loop over `range(len(...))`"
        )
