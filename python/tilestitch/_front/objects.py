"""What Python's items, operators and iteration do to the objects of a function."""

import dataclasses
import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tilestitch import _core
from tilestitch._core import CompileError
from tilestitch._front import data, tensors, traced, tree
from tilestitch._front.attributes import attribute, is_same_array, is_users, user_method
from tilestitch._front.composed import arrays, sequences, tables
from tilestitch._front.data import as_data, as_key
from tilestitch._front.growing import Growing
from tilestitch._front.libraries import is_generated
from tilestitch._front.libraries import is_library as is_library
from tilestitch._front.outside import MISSING, Reference, class_member
from tilestitch._front.session import MAX_UNROLL, NeedsConstantError, current
from tilestitch._front.traced import Number, RunTimeRange, Traced, wrap
from tilestitch._packed import Packed

_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_INDEXED = {
    id(np.r_): arrays.joined_rows,
    id(np.c_): arrays.joined_columns,
    id(np.ogrid): arrays.open_grid,
    id(np.mgrid): arrays.dense_grid,
}


def item(obj: Any, index: Any) -> Any:
    """`obj[index]`. Both `obj` and the result may be a `Reference`."""
    outside = current().outside
    if isinstance(obj, Traced):
        return obj[as_index(index)]
    if isinstance(obj, Reference):
        container = obj.container
        by_key = isinstance(container, dict) and type(index) in (str, int) and index in container
        if by_key or (type(container) in (list, tuple) and type(index) is int):
            return outside.child(obj, index, container[index])
        obj = outside.resolve(obj)
    if method := user_method(obj, "__getitem__"):
        return method(index)
    return default_item(obj, index)


def default_item(obj: Any, index: Any) -> Any:
    if obj is np.s_:
        return index
    if id(obj) in _INDEXED:
        return current().call(_INDEXED[id(obj)], as_data(index))
    hook = class_member(obj, "__class_getitem__") if isinstance(obj, type) else None
    if isinstance(hook, classmethod) and is_users(hook.__func__):
        return current().call(attribute(obj, "__class_getitem__"), index)
    index = as_key(index) if isinstance(obj, Mapping | type) else as_data(index)
    if data.is_observable(obj):
        if isinstance(obj, Mapping) or not traced.contains_traced(index):
            return current().call(obj.__getitem__, index)
        obj = data.contents(obj)
    if isinstance(index, Traced) and _is_table(obj) and index.value.constant() is None:
        return _look_up(obj, index)
    data.require_transparent(obj)
    if type(obj) is dict and traced.is_unknown(index):
        return current().call(tables.look_up, obj, index)
    if isinstance(obj, defaultdict) and obj.default_factory and index not in obj:
        if current().outside.origin(obj):
            raise CompileError(f"reading {index!r} would add it to the defaultdict; use `.get`")
        set_item(obj, index, current().call(obj.default_factory))
    return current().control.ownership.made_if_mutable(obj[index])


def as_index(index: Any) -> Any:
    if isinstance(index, RunTimeRange):
        return current().call(np.arange, index.start, index.stop, index.step)
    return tuple(map(as_index, index)) if type(index) is tuple else as_data(index)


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
    table = traced.value_as(numbers, _core.result_type(values))
    element = _core.subscript(
        table.named(f"the {type(numbers).__name__}"), [_core.to_int(index.value)]
    )
    is_weak = all(value.kind is _core.Kind.Weak for value in values)
    return wrap(_core.item(element) if is_weak else element)


def set_item(obj: Any, index: object, value: object) -> None:
    if isinstance(obj, Traced):
        obj[as_index(index)] = as_data(value)
    elif method := user_method(obj, "__setitem__"):
        method(index, value)
    else:
        index = as_key(index) if isinstance(obj, Mapping) else as_data(index)
        if _holds_already(obj, index, value):
            return
        current().growth.before_change(obj, "__setitem__", (index, value))
        if not isinstance(obj, tuple):
            current().control.check_change(obj)
        obj[index] = list(iterate(value)) if isinstance(index, slice) else value


def _holds_already(obj: Any, index: Any, value: object) -> bool:
    """`table[key] += 1` has changed the array, and then puts it where it already is."""
    if isinstance(obj, list) and tree.has_items(obj) and type(index) is int:
        return -len(obj) <= index < len(obj) and is_same_array(obj[index], value)
    return (
        isinstance(obj, dict)
        and tree.has_items(obj)
        and traced.is_array(value)
        and not traced.is_unknown(index)
        and is_same_array(obj.get(index), value)
    )


def delete_item(obj: Any, index: object) -> None:
    if method := user_method(obj, "__delitem__"):
        method(index)
    else:
        current().growth.before_change(obj, "__delitem__", (index,))
        current().control.check_change(obj)
        del obj[as_key(index) if isinstance(obj, Mapping) else as_data(index)]


def _takes_over(obj: object, array: Traced) -> bool:
    """Whether NumPy's `array + obj` leaves the operation to the method of `obj`."""
    if isinstance(obj, Packed | Growing):
        return True
    if not array.is_array and not isinstance(obj, Number):
        return array.value.kind is _core.Kind.Weak or not hasattr(type(obj), "__array__")
    outside = current().outside
    hook = outside.declared(type(obj), "__array_ufunc__")
    if hook is not MISSING:
        return hook is None
    priority = outside.declared(type(obj), "__array_priority__")
    return array.value.kind is _core.Kind.Weak or (
        isinstance(priority, int | float) and priority > 0
    )


def _by_user(name: str, left: Any, right: Any) -> Any:
    """The result of the operands' own special methods, or NotImplemented."""
    forward = user_method(left, f"__{name}__")
    reflected = f"__{_MIRRORED.get(name, f'r{name}')}__"
    is_reflected = name in _MIRRORED or type(left) is not type(right)
    backward = user_method(right, reflected) if is_reflected else None
    if isinstance(right, Growing) and traced.is_array(left):
        return NotImplemented  # It is an operand of NumPy's.
    if backward and isinstance(left, Traced) and not _takes_over(right, left):
        if not isinstance(right, Number) and not hasattr(type(right), "__array__"):
            raise CompileError(
                f"NumPy would apply {type(right).__name__}.{reflected} to each element of "
                f"{left.label}. To give it the array, set `__array_ufunc__ = None` in the class."
            )
        backward = None
    turns = [(forward, right), (backward, left)]
    if type(right) is not type(left) and isinstance(right, type(left)):
        overrides = class_member(type(right), reflected) is not class_member(type(left), reflected)
        turns = turns[::-1] if overrides or name in _MIRRORED else turns
    elif isinstance(left, float) and isinstance(right, Number) and not forward:
        return NotImplemented  # A float takes any number itself.
    for method, other in turns:
        if method and (result := method(other)) is not NotImplemented:
            return result
    return NotImplemented


def _is_python_int(obj: object) -> bool:
    return (obj.python_type() if isinstance(obj, Traced) else type(obj)) is int


def keep_length_constant(obj: object) -> None:
    """`2**len(x)` may be a float, or exceed 64 bits, but only while that length is a constant."""
    is_int = isinstance(obj, Traced) and obj.python_type() is int
    if is_int and current().outside.has_guesses and _core.is_of_lengths(traced.value_of(obj)):
        raise NeedsConstantError("an exponent depends on the length of an axis")


def _are_alike_sequences(name: str, a: object, b: object) -> bool:
    """Whether the comparison is that of two lists, or of two tuples."""
    return any(
        all(tree.has_items(x) and class_member(type(x), f"__{name}__") is member for x in (a, b))
        for member in (vars(kind)[f"__{name}__"] for kind in (list, tuple))
    )


def _as_array_operand(obj: object) -> Any:
    """What an operator of an array makes of its other operand."""
    hooks = ("__array_ufunc__", "__array_wrap__", "__array_interface__", "__array_struct__")
    convert = user_method(obj, "__array__")
    if convert and all(current().outside.declared(type(obj), hook) is MISSING for hook in hooks):
        return as_data(convert())
    return as_data(obj)


def operate(function: Callable[..., Any], *operands: Any) -> Any:
    """One of Python's unary, binary or comparison operators."""
    name = function.__name__.rstrip("_")
    if function in (operator.eq, operator.ne):
        return equal(*operands) if function is operator.eq else _unequal(*operands)
    if len(operands) == 1:
        if method := user_method(operands[0], f"__{name}__"):
            return method()
    elif (result := _by_user(name, *operands)) is not NotImplemented:
        return result
    if name == "mul" and {type(operand) for operand in operands} == {list, Traced}:
        items, count = sorted(operands, key=lambda operand: isinstance(operand, Traced))
        if count.python_type() is int or (not count.is_array and count.value.dtype.kind in "iu"):
            return current().call(sequences.repeated, items, count)
    if any(isinstance(operand, Traced) for operand in operands):
        if name in ("pow", "lshift") and _is_python_int(operands[0]):
            keep_length_constant(operands[1])
        is_numpys = any(isinstance(x, Traced) and x.is_array for x in operands)
        return traced.operate(function, *map(_as_array_operand if is_numpys else as_data, operands))
    if any(isinstance(operand, np.generic) for operand in operands):
        return data.with_arrays_traced(data.run(function, *operands))
    if name in _MIRRORED and _are_alike_sequences(name, *operands):
        pairs = zip(*operands, strict=False)
        deciding = next((pair for pair in pairs if not is_match(*pair)), map(len, operands))
        return operate(function, *deciding)
    joins = name in ("add", "mul", "or") and all(
        tree.has_items(operand) or type(operand) is int for operand in operands
    )
    if joins:  # That looks into no item.
        return current().control.ownership.made_if_mutable(function(*operands))
    return data.run(function, *operands)


def operate_in_place(function: Callable[..., Any], target: Any, operand: object) -> Any:
    """The value that an augmented assignment gives its target."""
    name = f"__i{function.__name__.rstrip('_')}__"
    if isinstance(target, Traced):
        target.before_update()
    if traced.is_array(target):
        traced.operate_in_place(function, target, as_data(operand))
        return target
    if (method := user_method(target, name)) and (result := method(operand)) is not NotImplemented:
        return result
    if isinstance(target, list | dict | set) and hasattr(target, name):
        return current().call(getattr(target, name), operand)
    if data.is_observable(target) and hasattr(type(target), name):
        current().control.check_change(target)
    return operate(function, target, operand)


def _is_numeric(obj: object) -> bool:
    return isinstance(obj, Traced | Number | list | tuple)


def _all_equal(first: Iterable[Any], second: Iterable[Any]) -> Any:
    pairs = zip(first, second, strict=True)
    return functools.reduce(operator.and_, itertools.starmap(is_match, pairs), True)


def is_match(a: Any, b: Any) -> Any:
    """How containers compare their items."""
    return (a is b and not isinstance(a, Traced)) or truth(equal(a, b))


def equal(a: Any, b: Any) -> Any:
    if (result := _by_user("eq", a, b)) is not NotImplemented:
        return result
    if isinstance(a, Traced) or isinstance(b, Traced):
        if _is_numeric(a) and _is_numeric(b):
            return traced.operate(operator.eq, as_data(a), as_data(b))
        if traced.is_array(a) or traced.is_array(b):
            raise CompileError("an array can be compared only with numbers; use `is` for None")
        return False
    tensors.check_comparison(a, b)
    a, b = (_comparable(operand) for operand in (a, b))
    comparisons = [class_member(type(operand), "__eq__") for operand in (a, b)]
    if comparisons[0] is comparisons[1]:
        if comparisons[0] in (list.__eq__, tuple.__eq__):
            return len(a) == len(b) and _all_equal(a, b)  # Such as shapes with run-time lengths.
        if comparisons[0] is dict.__eq__:
            return a.keys() == b.keys() and _all_equal(a.values(), map(b.get, a))
        if is_generated(comparisons[0]) and type(a) is type(b):
            names = [field.name for field in dataclasses.fields(a) if field.compare]
            get = functools.partial(current().call, getattr)
            return _all_equal((get(a, name) for name in names), (get(b, name) for name in names))
    if all(map(_compares_by_identity, (a, b), (b, a))):
        return identical(a, b)
    return data.with_arrays_traced(data.run(operator.eq, a, b))


def _comparable(obj: Any) -> Any:
    """A subclass of a container compares as the container."""
    compare = class_member(type(obj), "__eq__")
    if data.is_observable(obj) and compare in (list.__eq__, tuple.__eq__, dict.__eq__):
        return tuple(data.contents(obj)) if isinstance(obj, tuple) else data.contents(obj)
    return obj


def _compares_by_identity(obj: object, other: object) -> bool:
    compare = class_member(type(obj), "__eq__")
    if compare is object.__eq__ or is_generated(compare) or user_method(obj, "__eq__"):
        return True
    # A string or a number is equal to no instance of another class.
    return type(obj) in (str, int, float, bool, type(None)) and (
        class_member(type(other), "__eq__") is object.__eq__ or tree.is_dataclass_instance(other)
    )


def _unequal(a: Any, b: Any) -> Any:
    if (result := _by_user("ne", a, b)) is not NotImplemented:
        return result
    is_numpys = any(isinstance(operand, Traced | np.generic) for operand in (a, b))
    if is_numpys and _is_numeric(a) and _is_numeric(b):
        a, b = as_data(a), as_data(b)
        if traced.contains_traced((a, b)):
            return traced.operate(operator.ne, a, b)
        return data.with_arrays_traced(a != b)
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
    is_searched = isinstance(container, list | tuple | Iterator | data.DICT_VIEWS[1])
    if is_searched or traced.contains_traced(member) or user_method(container, "__iter__"):
        lazily = isinstance(container, Iterator)
        candidates = iterate(container, limit=MAX_UNROLL if lazily else None)
        return any_of((is_match(candidate, member) for candidate in candidates), lazily=lazily)
    if data.is_observable(container):
        return current().call(container.__contains__, member)
    data.require_transparent(container)
    return as_key(member) in container


def any_of(conditions: Iterator[Any], *, lazily: bool) -> Any:
    """`lazily` says that those after the first that holds must not be evaluated."""
    control, name = current().control, "whether any holds"
    if not lazily:
        found: Any = False
        while found is not True and (condition := next(conditions, None)) is not None:
            found = True if condition is True else found | condition
        return found

    def search(end: Any) -> dict[str, bool]:
        for condition in conditions:
            control.choose(condition, lambda: control.leave(end, {name: True}), lambda: None)
        return {name: False}

    return control.scope(search)[name]


def identical(a: object, b: object) -> Any:
    if isinstance(a, Traced) and isinstance(b, Traced):
        raise CompileError(f"`{a.label} is {b.label}` is not supported; pass a flag instead")
    for value, other in ((a, b), (b, a)):
        if isinstance(value, Traced) and isinstance(other, bool) and value.python_type() is bool:
            return equal(value, other)
    tensors.check_comparison(a, b)
    if a is b or type(a) is not type(b):
        return a is b
    outside, ownership = current().outside, current().control.ownership
    made = [obj for obj in (a, b) if ownership.owns(obj) and not outside.origin(obj)]
    if any(map(ownership.is_frozen, made)):
        raise CompileError(
            f"which {type(a).__name__} this is depends on run-time control, so `is` cannot tell; "
            "keep a flag instead"
        )
    return not made and (outside.knows(a) or outside.knows(b)) and outside.identical(a, b)


def length(obj: Any) -> Any:
    if isinstance(obj, Traced | RunTimeRange):
        return obj.length()
    if method := user_method(obj, "__len__"):
        return method()
    if data.is_observable(obj):
        return data.observed(obj, len, ".__len__()")
    data.require_transparent(obj)
    return len(obj)


def truth(obj: Any) -> Any:
    """`bool(obj)`: a bool, or a traced one."""
    if isinstance(obj, Traced):
        return wrap(_core.to_bool(obj.value))
    if method := user_method(obj, "__bool__"):
        return truth(method())
    if class_member(type(obj), "__bool__") is not MISSING:
        return bool(obj) if data.is_transparent(obj) else data.run(bool, obj)
    has_length = user_method(obj, "__len__") or class_member(type(obj), "__len__") is not MISSING
    return truth(length(obj)) if has_length or isinstance(obj, RunTimeRange) else True


def negate(obj: object) -> Any:
    return operate(operator.xor, truth(obj), True)


def iterate(obj: Any, *, limit: int | None = MAX_UNROLL) -> Iterator[Any]:
    """The items, for unrolling. Each is computed only when it is asked for."""
    control = current().control
    if method := user_method(obj, "__iter__"):
        obj = method()
    if step := user_method(obj, "__next__"):
        control.check_change(obj)
        items = _until_missing(lambda: control.attempt(step, StopIteration, MISSING))
    elif isinstance(obj, traced.RunTimeRows):
        raise NeedsConstantError(
            "cannot unroll over items whose number is known only at run time; use them in a `for` "
            "statement or a comprehension"
        )
    elif isinstance(obj, Iterator):
        items = control.consume(obj)
    else:
        items = iter(data.contents(obj))
    return items if limit is None else _limited(items, limit)


def _until_missing(step: Callable[[], Any]) -> Iterator[Any]:
    while (found := step()) is not MISSING:
        yield found


def _limited(items: Iterator[Any], limit: int) -> Iterator[Any]:
    yield from itertools.islice(items, limit)
    if next(items, MISSING) is not MISSING:
        raise CompileError(
            f"cannot unroll more than {limit} iterations; put the data in an array, and "
            "loop over `range(len(...))`"
        )
