"""Calls of C functions: the user's, through ctypes, and those behind `print` and random numbers."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilestitch import _core, _native
from tilestitch._core import CompileError, ErrorKind, Value
from tilestitch._front.memory_order import is_packed
from tilestitch._front.session import current
from tilestitch._front.table import ATTRIBUTES, BoundMethod, StandIn, dtype_of
from tilestitch._front.traced import Traced, value_as, value_of, wrap

_WORD = np.dtype(np.int64)


class _Address(int):
    """It keeps the function alive, which a callback needs."""

    function: object


def address_of(function: Any) -> Value:
    """An argument of the program, so that the compiled code serves other processes too."""
    address = _Address(ctypes.cast(function, ctypes.c_void_p).value or 0)
    address.function = function
    if not address:
        raise ValueError(f"{_native.name_of(function)} is a null pointer")
    return current().outside.hidden_number(address).value


def call_in_turn(address: Value, arguments: Sequence[Value], returns: Any, name: str = "") -> Any:
    """It may write every array that it is given."""
    written = [True] * len(arguments)
    found = _core.call_c(name, address, arguments, written, returns and np.dtype(returns), True)
    return found and Traced(found)


def call_back(function: Callable[..., object], arguments: Sequence[Value], name: str) -> None:
    """Has the program call Python, with an int for each int64 or array."""

    def run(*words: int) -> bool:
        try:
            function(*words)
        except KeyboardInterrupt:
            ctypes.pythonapi.PyErr_SetInterrupt()  # The call ends when it next looks for one.
        except Exception:
            return False
        return True

    callback = ctypes.CFUNCTYPE(ctypes.c_bool, *[ctypes.c_int64] * len(arguments))(run)
    unwritten = [False] * len(arguments)
    done = _core.call_c(name, address_of(callback), arguments, unwritten, np.dtype(bool), True)
    current().control.check(done and Traced(done), ErrorKind.RuntimeError, [f"{name} has failed"])


class Pointer(StandIn):
    """`x.ctypes`, and all else that stands for the address of an array."""

    def __init__(self, array: Value) -> None:
        self.array = array

    def attribute(self, name: str) -> Any:
        if name not in ("data", "data_as"):
            raise CompileError(f".ctypes.{name} is not supported; use .data or .data_as")
        return self if name == "data" else BoundMethod(lambda _: self, takes_objects=True)


class Cell(StandIn):
    """Such as `ctypes.c_int(3)`."""

    def __init__(self, kind: Any, number: Any = 0) -> None:
        self.array = _core.copy(_converted(number, kind))

    def attribute(self, name: str) -> Any:
        if name != "value":
            raise AttributeError(f"a number of ctypes has no .{name}")
        return wrap(_core.item(self.array))


ATTRIBUTES["ctypes"] = Pointer


def _dtype_for(kind: Any) -> np.dtype[Any]:
    if _native.is_pointer(kind):
        return _WORD
    if not issubclass(kind, ctypes._SimpleCData) or np.dtype(kind).kind not in "biuf":
        raise CompileError(f"a {kind.__name__} cannot be passed; use numbers and pointers")
    return dtype_of(kind)


def _converted(number: Any, kind: Any) -> Value:
    dtype = _dtype_for(kind)
    value = number.array if isinstance(number, Cell) else value_as(number, dtype)
    if value.ndim or (value.dtype.kind not in "biu" and dtype.kind in "iu"):
        raise TypeError(f"{value.name or 'an argument'} cannot be passed as a {kind.__name__}")
    return _core.astype(_core.subscript(value, []), dtype)


def _require_flags(array: Value, kind: Any, what: str) -> None:
    """Those of `np.ctypeslib.ndpointer`."""
    if getattr(kind, "_ndim_", None) not in (None, array.ndim):
        raise TypeError(f"{what} must have {kind._ndim_} axes")
    for flag, order in ((1, "C"), (2, "F")):
        if (getattr(kind, "_flags_", None) or 0) & flag:
            holds = is_packed(array, _core.strides_of(array), order)
            current().control.check(holds, ErrorKind.TypeError, [f"{what} must be contiguous"])


def _pointer(arg: Any, kind: Any, name: str, position: int, takes_arrays: bool) -> Value:
    if arg is None:
        return _converted(0, kind)
    if isinstance(arg, bytes):
        return current().outside.constant_array(np.frombuffer(arg + b"\0", np.uint8)).value
    if isinstance(arg, Pointer | Cell):
        return arg.array
    value, element = value_of(arg), _native.element_dtype(kind)
    if value.kind is not _core.Kind.Array:
        if takes_arrays:
            return _core.copy(value if element is None else _core.astype(value, element))
        return _converted(arg, kind)
    if not takes_arrays and not hasattr(kind, "_dtype_"):
        raise TypeError(f"argument {position} of {name} is an array; pass its .ctypes")
    _native.check_dtype(name, position, kind, value.dtype)
    _require_flags(value, kind, f"argument {position} of {name}")
    return value


def _signature(function: Any) -> int:
    return hash((tuple(function.argtypes or ()), function.restype, function.errcheck))


def _call_function(function: Any, args: Sequence[Any], writes: frozenset[int] | None) -> Any:
    """Without `writes`, it may do anything: it writes every array, and keeps its turn."""
    name, kinds, outside = _native.name_of(function), function.argtypes, current().outside
    outside.observe(outside.pin(function), _signature, ".argtypes")
    if (kinds is None and args) or function.errcheck:
        raise CompileError(f"{name} needs its `argtypes`, and no `errcheck`, to be compiled")
    if len(args) != len(kinds or ()):
        raise TypeError(f"{name} takes {len(kinds or ())} arguments, not {len(args)}")
    values = [
        _pointer(arg, kind, name, position, writes is not None)
        if _native.is_pointer(kind)
        else _converted(arg, kind)
        for position, (arg, kind) in enumerate(zip(args, kinds or (), strict=True))
    ]
    written = [
        _core.is_writable(v) if writes is None else i in writes for i, v in enumerate(values)
    ]
    returns = function.restype and _dtype_for(function.restype)
    # A function of numbers alone is too small for a task of its own.
    in_turn = writes is None or all(value.kind is not _core.Kind.Array for value in values)
    found = _core.call_c(name, address_of(function), values, written, returns, in_turn)
    return found and wrap(_core.item(found))


def lowering_of(callee: Any) -> Callable[..., Any] | None:
    """What compiles a call of a native function, or of one of ctypes' own."""
    if isinstance(callee, _native.Native):
        return lambda *args: _call_function(callee.function, args, callee.writes)
    if isinstance(callee, _native.ForeignFunction):
        return lambda *args: _call_function(callee, args, None)
    if callee is ctypes.byref or callee is ctypes.pointer:
        return lambda cell: Pointer(cell.array)
    if callee is ctypes.POINTER:
        return lambda kind: ctypes.POINTER(kind)
    if isinstance(callee, type) and issubclass(callee, ctypes._SimpleCData):
        return lambda x=0: x if isinstance(x, Pointer) else Cell(callee, x)
    return None
