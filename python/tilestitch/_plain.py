"""Python's data as JSON, for the defaults, constants and results of a saved program.

Decoding imports nothing and calls none of the user's code: a named tuple or a dataclass comes back
as a new class of the same name and fields.
"""

import collections
import dataclasses
import enum
import functools
import inspect
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilestitch._front import tree


@dataclasses.dataclass(frozen=True)
class Leaf:
    """Stands for one result of a program."""

    position: int


def encode(obj: Any) -> Any:
    """Raises TypeError for an object that is not data."""
    kind = type(obj)
    if obj is None or kind in (bool, int, str):
        return obj
    if kind is Leaf:
        return {"result": obj.position}
    if kind is float:
        return {"float": obj.hex()}
    if kind is complex:
        return {"complex": [obj.real.hex(), obj.imag.hex()]}
    if kind is bytes:
        return {"bytes": obj.hex()}
    if kind in (slice, range):
        return {kind.__name__: [encode(part) for part in (obj.start, obj.stop, obj.step)]}
    if isinstance(obj, np.dtype):
        return {"dtype": obj.name}
    if isinstance(obj, type) and issubclass(obj, np.generic):
        return {"type": np.dtype(obj).name}
    if isinstance(obj, np.generic):
        return {"scalar": [obj.dtype.name, obj.tobytes().hex()]}
    if not tree.is_container(obj):
        raise TypeError(f"a {kind.__name__} is not data")
    parts = [encode(part) for part in tree.children(obj).values()]
    if kind in (tuple, list):
        return {kind.__name__: parts}
    if isinstance(obj, dict):
        return {"dict": [[encode(key) for key in obj], parts]}
    if tree.is_named_tuple(obj):
        return {"namedtuple": [kind.__name__, obj._fields, parts]}
    return {"dataclass": [kind.__name__, list(tree.children(obj)), parts]}


@functools.cache
def _record_type(kind: str, name: str, fields: tuple[str, ...]) -> Any:
    if kind == "dataclass":
        return dataclasses.make_dataclass(name, fields)
    return collections.namedtuple(name, fields, rename=True)


def decode(data: Any, results: Sequence[Any] = ()) -> Any:
    def each(parts: list[Any]) -> list[Any]:
        return [decode(part, results) for part in parts]

    if not isinstance(data, dict):
        return data
    ((kind, value),) = data.items()
    match kind:
        case "result":
            return results[value]
        case "tuple":
            return tuple(each(value))
        case "list":
            return each(value)
        case "dict":
            return dict(zip(each(value[0]), each(value[1]), strict=True))
        case "namedtuple" | "dataclass":
            return _record_type(kind, value[0], tuple(value[1]))(*each(value[2]))
        case "float":
            return float.fromhex(value)
        case "complex":
            return complex(*map(float.fromhex, value))
        case "bytes":
            return bytes.fromhex(value)
        case "slice":
            return slice(*each(value))
        case "range":
            return range(*each(value))
        case "dtype":
            return np.dtype(value)
        case "type":
            return np.dtype(value).type
        case "scalar":
            return np.frombuffer(bytes.fromhex(value[1]), value[0])[0]
    raise ValueError(f"this release has no kind of value {kind!r}")


def fingerprint(obj: Any) -> str | None:
    """Text that is equal for interchangeable constants. None if only its identity tells."""
    if isinstance(obj, enum.Enum):
        return f"{type(obj).__name__}.{obj.name}"
    if isinstance(obj, set | frozenset):
        members = [fingerprint(member) for member in obj]
        return None if None in members else json.dumps(sorted(map(str, members)))
    try:
        return json.dumps(encode(obj))
    except TypeError:
        name = getattr(obj, "__qualname__", None) or getattr(obj, "__name__", None)
    is_global = isinstance(name, str) and "<" not in name and not inspect.ismethod(obj)
    return name if is_global else None
