"""Calls of Python's and NumPy's own functions that run while compiling."""

import functools
import itertools
import operator
import os
import types
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

from tilestitch._core import CompileError
from tilestitch._front import data, decorators, objects
from tilestitch._front.attributes import user_method
from tilestitch._front.composed import tables
from tilestitch._front.libraries import (
    ARRAY_PACKAGES,
    instead_of_function,
    is_key,
    is_library,
    name_of,
    package_of,
)
from tilestitch._front.outside import MISSING, is_collection
from tilestitch._front.session import NeedsConstantError, current
from tilestitch._front.table import BoundMethod
from tilestitch._front.traced import contains_traced, is_array, is_unknown

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their results depend on their arguments alone.
_PURE_PACKAGES = {"math", "cmath", "operator", *ARRAY_PACKAGES}
_PURE = _names(
    "abs bin chr complex divmod float format hex int oct ord pow repr round str "
    "int.from_bytes float.fromhex str.maketrans"
)
_IMPURE = _names(
    "np.load np.loadtxt np.genfromtxt np.fromfile np.fromregex np.memmap np.save np.savez "
    "np.savez_compressed np.savetxt np.seterr np.seterrcall np.setbufsize np.set_printoptions "
    "np.info np.show_config np.show_runtime operator.methodcaller "
    "operator.setitem operator.delitem operator.iadd operator.iconcat operator.isub "
    "operator.imul operator.ior operator.iand operator.ixor"
)
_IMPURE_MODULES = ("np.random", "np.matlib", "np.lib.format", "np.lib.npyio", "np.ctypeslib")
# These read the state of the process.
_READING = (os.getenv, np.geterr, np.getbufsize, np.get_printoptions)
_READING_METHODS = _names("get __getitem__ __contains__ __len__ index count")
_LISTING_METHODS = _names("keys values items")
_CHANGING_METHODS = _names(
    "append extend insert pop remove clear sort reverse update setdefault popitem move_to_end add "
    "discard difference_update intersection_update symmetric_difference_update __setitem__ "
    "__delitem__ __iadd__ __imul__ __ior__ __iand__ __isub__ __ixor__ __init__"
)
_KEYED_METHODS = _names(
    "get pop setdefault add discard remove move_to_end __contains__ __getitem__ __setitem__ "
    "__delitem__"
)

# What a function does with each positional argument. The last letter stands for any others.
#   i  iterates over it               c  calls it                  d  reads it as data
#   t  iterates, and tests the items  p  calls it as a predicate   .  only passes it on
#   m  takes its keys and values      k  calls it for a key
# None of them looks into an item in any other way.
_ROLES: dict[object, str] = {
    **dict.fromkeys((list, tuple, set, frozenset, iter, itertools.cycle), "ii"),
    **dict.fromkeys((itertools.chain, itertools.product, itertools.zip_longest), "i"),
    **dict.fromkeys((itertools.combinations, itertools.permutations, itertools.islice), "id"),
    **dict.fromkeys((itertools.combinations_with_replacement, itertools.tee), "id"),
    **dict.fromkeys((filter, itertools.filterfalse, itertools.takewhile), "pi"),
    **dict.fromkeys((slice, functools.partial, operator.itemgetter), "."),
    itertools.dropwhile: "pi",
    itertools.pairwise: "i",
    getattr(itertools, "batched", itertools.islice): "id",  # New in Python 3.12.
    itertools.compress: "it",
    itertools.count: "d",
    itertools.repeat: ".d",
    itertools.accumulate: "ic",
    itertools.groupby: "ik",
    map: "ci",
    functools.reduce: "ci.",
    dict: "m",
    OrderedDict: "m",
    defaultdict: ".m",
    dict.fromkeys: "i.",
}


class _Compared:
    """Lets plain Python compare an object, by compiling the comparison."""

    def __init__(self, obj: object) -> None:
        self._obj = obj

    def _holds(self, function: Callable[..., Any], other: "_Compared") -> bool:
        a, b = self._obj, other._obj
        if isinstance(a, _Ranked) and isinstance(b, _Ranked):
            a, b = current().call(a.compare, a.obj, b.obj), 0
        return bool(objects.truth(objects.operate(function, a, b)))

    __lt__ = functools.partialmethod(_holds, operator.lt)
    __gt__ = functools.partialmethod(_holds, operator.gt)


class _Ranked:
    """What `functools.cmp_to_key` makes of an object."""

    def __init__(self, compare: object, obj: object) -> None:
        self.compare = compare
        self.obj = obj


def _compiled(function: object) -> Callable[..., Any]:
    return functools.partial(current().call, function)


def _ordering_key(key: object) -> Callable[[Any], _Compared]:
    return lambda item: _Compared(item if key is None else current().call(key, item))


def for_ordering(args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """The arguments of `min` and `max`."""
    if len(args) == 1 and not is_array(args[0]):
        args = (list(objects.iterate(args[0])),)
    options = {name: value for name, value in kwargs.items() if name != "key"}
    if kwargs.get("key") is not None or next(data.opaque_parts(args), MISSING) is not MISSING:
        options["key"] = _ordering_key(kwargs.get("key"))
    return args, options


def _items(obj: object) -> Iterator[Any]:
    return objects.iterate(obj, limit=None)


def _plain_item(obj: object) -> object:
    """An item that is compared later, when it is too late to guard that."""
    for part in data.opaque_parts(obj):
        if isinstance(part, type):
            continue
        if user_method(part, "__eq__"):
            raise CompileError(data.misuse(part))
        current().outside.pin(part)
    return obj


def _in_role(role: str, arg: Any) -> Any:
    match role:
        case "i":
            return _items(arg)
        case "t":
            return map(objects.truth, _items(arg))
        case "c":
            return _compiled(operator.add if arg is None else arg)
        case "p":
            return lambda item: objects.truth(item if arg is None else current().call(arg, item))
        case "k":
            return lambda item: _plain_item(item if arg is None else current().call(arg, item))
        case "d":
            return data.as_data(arg)
        case "m":
            is_mapping = isinstance(arg, Mapping)
            pairs = data.contents(arg).items() if is_mapping else map(_items, _items(arg))
            return [(data.as_key(key), value) for key, value in pairs]
    return arg


def _call_moving(callee: Any, args: Args, kwargs: Kwargs) -> Any:
    """One of `_ROLES`."""
    roles = _ROLES[callee]
    if callee in (itertools.accumulate, itertools.groupby) and len(args) == 1:
        args = (*args, kwargs.pop("func" if callee is itertools.accumulate else "key", None))
    if callee is iter and len(args) == 2:
        roles = "cd"
    given = [_in_role(roles[min(i, len(roles) - 1)], arg) for i, arg in enumerate(args)]
    if given and callee in (set, frozenset, dict.fromkeys):
        given[0] = map(data.as_key, given[0])
    result, ownership = callee(*given, **kwargs), current().control.ownership
    for part in result if callee is itertools.tee else ():
        ownership.made(part)
    is_partial = isinstance(result, functools.partial)
    return ownership.made(result) if is_partial else ownership.made_if_mutable(result)


def _next(iterator: Any, default: Any = MISSING, /) -> Any:
    if not isinstance(iterator, Iterator):
        raise TypeError(f"{type(iterator).__name__!r} object is not an iterator")
    return next(_items(iterator)) if default is MISSING else next(_items(iterator), default)


_REWRITTEN: dict[object, Callable[..., Any]] = {
    next: _next,
    functools.cmp_to_key: lambda compare: BoundMethod(
        functools.partial(_Ranked, compare), takes_objects=True
    ),
    functools.cache: decorators.cached,
    functools.lru_cache: decorators.lru_cache,
    functools.update_wrapper: decorators.update_wrapper,
    functools.wraps: decorators.wraps,
    operator.call: lambda function, /, *a, **k: current().call(function, *a, **k),
    itertools.starmap: lambda f, rows: (current().call(f, *_items(row)) for row in _items(rows)),
    itertools.chain.from_iterable: lambda rows: (x for row in _items(rows) for x in _items(row)),
}


def _refuse(callee: object) -> NoReturn:
    name, package = name_of(callee), package_of(callee)
    if package and not is_library(callee):
        raise CompileError(f"{name} cannot be compiled. {instead_of_function(name)}")
    raise CompileError(
        f"{name} cannot be compiled: it would run once, at compile time, and not at each call. "
        "Call it outside the function, and pass or return what it needs."
    )


def _listed(args: Args) -> Args:
    """For a function that takes all the items of an iterator at once."""
    return tuple(
        list(_items(arg)) if isinstance(arg, Iterator) or user_method(arg, "__iter__") else arg
        for arg in args
    )


def _get_parts(getter: Any, obj: object, /) -> Any:
    call, keys = current().call, getter.__reduce__()[1]
    if isinstance(getter, operator.itemgetter):
        found = [call(operator.getitem, obj, key) for key in keys]
    else:
        get = functools.partial(call, getattr)
        found = [functools.reduce(get, key.split("."), obj) for key in keys]
    return found[0] if len(keys) == 1 else tuple(found)


def call_function(callee: Any, args: Args, kwargs: Kwargs) -> Any:
    if not callable(callee):
        raise TypeError(f"{type(callee).__name__!r} object is not callable")
    name, session = name_of(callee), current()
    if isinstance(callee, functools._lru_cache_wrapper) or any(callee is f for f in _READING):
        return data.repeated(callee, *args, **kwargs)
    if callee is Decimal or callee is Fraction:
        return data.repeated(callee, *args, **kwargs)
    if isinstance(callee, operator.itemgetter | operator.attrgetter):
        return _get_parts(callee, *args)
    if name == "typing.cast":
        return callee(*args, **kwargs)
    if is_key(callee) and callee in _REWRITTEN:
        return session.control.ownership.made_if_mutable(_REWRITTEN[callee](*args, **kwargs))
    if is_key(callee) and callee in _ROLES:
        return _call_moving(callee, args, kwargs)
    if name.startswith("functools.") and name.endswith(".dispatch"):
        return data.repeated(callee, *args)
    is_numpys = isinstance(callee, np.ufunc) or name.startswith(("np.", "ml_dtypes."))
    is_pure = name in _PURE or is_numpys or name.partition(".")[0] in _PURE_PACKAGES
    if not is_pure or name in _IMPURE or name.startswith(_IMPURE_MODULES):
        _refuse(callee)
    if is_numpys and _has_state(callee):
        _require_constants(name, args, kwargs)
        return data.repeated(callee, *args, **kwargs)
    if is_numpys:
        return _call_numpy(callee, name, args, kwargs)
    if name.startswith("math."):
        args = _listed(args)
        if name != "math.prod":
            _require_constants(name, args, kwargs)
    return data.run(callee, *args, **kwargs)


def _has_state(callee: Any) -> bool:
    """Whether it is an object of NumPy's from outside, such as a polynomial, and not a function."""
    if isinstance(callee, np.ufunc):
        return callee.__name__.endswith("(vectorized)") and current().outside.knows(callee)
    is_function = isinstance(callee, type | types.FunctionType | types.BuiltinMethodType)
    return not is_function and type(callee) is not type(np.sum) and current().outside.knows(callee)


def _require_constants(name: str, args: Args, kwargs: Kwargs) -> None:
    if not contains_traced((args, kwargs)):
        return
    advice = "Compose it from the functions in docs/language.md, or call it outside the function."
    if not name.startswith(("np.", "math.")):
        advice = instead_of_function(name)
    raise NeedsConstantError(f"{name} is not supported on run-time values. {advice}")


def _for_numpy(arg: Any) -> Any:
    if isinstance(arg, Iterator):
        return map(data.as_data, _items(arg))
    if data.is_function(arg):
        return lambda *a, **k: _as_constant(current().call(arg, *data.with_arrays_traced(a), **k))
    if isinstance(arg, str) and arg.lower() in ("now", "today"):
        raise CompileError(f"{arg!r} would be read once, at compile time; pass the time instead")
    return data.as_data(arg)


def _as_constant(result: Any) -> Any:
    if contains_traced(result):
        raise CompileError("NumPy cannot call back with arrays here; write the loop or the formula")
    return data.as_data(result)


def _call_numpy(callee: Any, name: str, args: Args, kwargs: Kwargs) -> Any:
    args = tuple(map(_for_numpy, _listed(args) if callee is np.fromiter else args))
    kwargs = {key: _for_numpy(value) for key, value in kwargs.items()}
    _require_constants(name, args, kwargs)
    return data.with_arrays_traced(callee(*args, **kwargs))


def call_method(function: Any, owner: Any, args: Args, kwargs: Kwargs) -> Any:
    """`function(owner, *args, **kwargs)`, where the function is of a class of a library."""
    name, control = function.__name__, current().control
    method = types.MethodType(function, owner)
    if isinstance(owner, np.ufunc | np.generic):
        return _call_numpy(method, name_of(method), args, kwargs)
    if isinstance(owner, Decimal | Fraction):
        return data.repeated(function, owner, *args, **kwargs)
    if type(owner) is dict and name == "get" and args and is_unknown(args[0]):
        return current().call(tables.get, owner, *args)
    if name in _CHANGING_METHODS:
        current().growth.before_change(owner, name, args)
    if (name in _CHANGING_METHODS and is_collection(owner)) or isinstance(owner, Iterator):
        control.check_change(owner)
    if data.is_observable(owner):
        return _read_collection(method, args, kwargs)
    if isinstance(owner, type) and issubclass(owner, tuple) and name == "_make":
        return control.ownership.made(method(*map(_items, args)))
    if isinstance(owner, type) or not data.is_transparent(owner):
        _refuse(method)
    if isinstance(owner, list | dict | set | frozenset | tuple):
        try:
            return _call_on_container(method, args, kwargs)
        except NeedsConstantError:
            if name in ("sort", "remove"):
                current().growth.grow(owner)
            raise
    if isinstance(owner, Iterator):
        return control.ownership.made_if_mutable(method(*args, **kwargs))
    return data.run(function, owner, *_listed(args), **kwargs)


def _read_collection(method: Any, args: Args, kwargs: Kwargs) -> Any:
    function, owner, name = method.__func__, method.__self__, method.__name__
    if name in _LISTING_METHODS and not args and not kwargs:
        return data.observed(owner, lambda found: list(function(found)), f".{name}()")
    if name not in _READING_METHODS:
        _refuse(method)
    default = MISSING
    if name == "get" and args:
        default = args[1] if len(args) > 1 else kwargs.pop("default", None)
        args = args[:1]
    if contains_traced((args, kwargs)):
        raise NeedsConstantError(
            f"a {type(owner).__name__} can be read only with constants; put its contents in an "
            "array, or name the argument in `static`"
        )
    keys = tuple(map(data.as_key, args))
    shown = ", ".join(repr(key) if type(key) in (str, int) else "..." for key in keys)
    spelling = f"[{shown}]" if name == "__getitem__" else f".{name}({shown})"
    given = (*keys, MISSING) if name == "get" else keys
    found = data.observed(owner, lambda now: function(now, *given, **kwargs), spelling)
    return default if found is MISSING else found


def _search(sequence: Any, name: str, wanted: object, *bounds: Any) -> Any:
    positions = range(len(sequence))[slice(*map(data.as_data, (*bounds, None, None)[:2]))]
    found = (i for i in positions if objects.is_match(sequence[i], wanted))
    if name == "count":
        return len(list(found))
    first = next(found, None)
    if name == "__contains__":
        return first is not None
    if first is None:
        raise ValueError(f"{type(sequence).__name__}.{name}: the item is not there")
    return first if name == "index" else objects.delete_item(sequence, first)


def _call_on_container(method: Any, args: Args, kwargs: Kwargs) -> Any:
    owner, name = method.__self__, method.__name__
    if isinstance(owner, list | tuple) and name in ("index", "count", "remove", "__contains__"):
        return _search(owner, name, *args)
    if name == "__getitem__":
        return objects.default_item(owner, *args)
    if name == "sort":
        kwargs = kwargs | {"key": _ordering_key(kwargs.get("key"))}
    elif isinstance(owner, list | tuple):
        if name in ("extend", "__iadd__"):
            args = tuple(list(_items(arg)) for arg in args)
        elif name in ("insert", "pop", "__imul__"):
            args = (*map(data.as_data, args[:1]), *args[1:])
    elif name in _KEYED_METHODS:
        args = (*map(data.as_key, args[:1]), *args[1:])
    elif isinstance(owner, dict) and name in ("update", "__ior__"):
        args = tuple(_in_role("m", arg) for arg in args)
    elif not isinstance(owner, dict):
        args = tuple(set(map(data.as_key, _items(arg))) for arg in args)
    return current().control.ownership.made_if_mutable(method(*args, **kwargs))
