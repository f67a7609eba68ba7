"""`ts.native`: a ctypes function that says which of its arrays it writes."""

import ctypes
import operator
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

ForeignFunction = ctypes._CFuncPtr  # type: ignore[attr-defined]


def element_dtype(kind: Any) -> np.dtype[Any] | None:
    """What a pointer type of ctypes or of `np.ctypeslib` points to, if it says."""
    if issubclass(kind, ctypes._Pointer):
        return cast(np.dtype[Any], np.dtype(kind._type_))
    return np.dtype(np.uint8) if kind is ctypes.c_char_p else getattr(kind, "_dtype_", None)


def is_pointer(kind: Any) -> bool:
    return issubclass(kind, ctypes._Pointer | ctypes.c_void_p | ctypes.c_char_p)


def check_dtype(name: str, position: int, kind: Any, given: np.dtype[Any]) -> None:
    wanted = element_dtype(kind)
    if wanted is not None and wanted != given:
        raise TypeError(f"argument {position} of {name} is of {given}, but it points to {wanted}")


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", "a ctypes function"))


class Native:
    def __init__(self, function: Any, writes: frozenset[int]) -> None:
        self.function = function
        self.writes = writes

    def __call__(self, *args: Any) -> Any:
        name, kinds = name_of(self.function), self.function.argtypes
        if len(args) != len(kinds):
            raise TypeError(f"{name} takes {len(kinds)} arguments, not {len(args)}")
        passed = list(args)
        for position, (arg, kind) in enumerate(zip(args, kinds, strict=True)):
            if not is_pointer(kind) or arg is None or isinstance(arg, bytes):
                continue
            array = arg if isinstance(arg, np.ndarray) else np.array(arg, element_dtype(kind))
            check_dtype(name, position, kind, array.dtype)
            if position in self.writes and not array.flags.writeable:
                raise ValueError(f"{name} writes argument {position}, which is read-only")
            passed[position] = array if hasattr(kind, "_dtype_") else array.ctypes.data_as(kind)
        return self.function(*passed)


def native(function: Any, *, writes: int | Iterable[int] = ()) -> Native:
    """A ctypes function that takes arrays for its pointers, and runs beside other tasks.

    It must touch only the elements of the views that it is given, and write only those whose
    positions are in `writes`. A number for a pointer is passed by reference, as Fortran wants.
    """
    if not isinstance(function, ForeignFunction) or function.argtypes is None:
        raise TypeError("ts.native takes a ctypes function whose `argtypes` are set")
    positions = frozenset(map(operator.index, writes if isinstance(writes, Iterable) else [writes]))
    for position in positions:
        if not 0 <= position < len(function.argtypes) or not is_pointer(
            function.argtypes[position]
        ):
            raise ValueError(f"argument {position} of {name_of(function)} is not a pointer")
    return Native(function, positions)
