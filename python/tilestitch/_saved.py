"""`ts.load`."""

import inspect
import json
import keyword
import os
from typing import Any

import numpy as np

from tilestitch import _core, _gpu, _interface, _interop, _plain, _progress
from tilestitch._front import tree
from tilestitch._jit import Program

Gathered = tuple[list[tuple[object, _core.ArraySource]], list[object]]


def load(path: str | os.PathLike[str]) -> Program:
    """Loads a program that `Program.save` wrote. It takes the arguments of its function.

    The file is code: load only one that you trust. If its native code is for another processor or
    release, it is compiled again. It runs on the `device` of the options under which it is loaded.
    """
    return LoadedProgram(os.fspath(path))


class LoadedProgram(Program):
    def __init__(self, path: str) -> None:
        if _core.get_settings().compile.device is not None:
            _gpu.find_nvrtc()
        with _progress.shown(os.path.basename(path), "loading") as progress:
            _core.Variant.__init__(self, path, progress)
        signature, saved = self._signature(), self._metadata().get(_interface.KEY)
        interface = json.loads(saved) if saved else {}
        # A program saved again from C++ may have had some of those arrays stored in it.
        taken = {item["array"] for item in interface.get("inputs", ()) if "array" in item}
        if not saved or len(taken) != len(signature.arrays):
            interface = _flat_interface(signature)
        self._inputs, self._result = interface["inputs"], interface["result"]
        self._is_weak = interface["weak"]
        self._scalar_types = [scalar.dtype for scalar in signature.scalars]
        self.__signature__ = inspect.Signature(list(map(_parameter, interface["parameters"])))

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arrays, scalars = self._gather(args, kwargs)
        leaves: Any = self._run_gathered(arrays, scalars)
        results = [x.item() if weak else x for x, weak in zip(leaves, self._is_weak, strict=True)]
        conversions = (_interop.conversion_for(array, is_argument=True) for array, _ in arrays)
        if convert := next(filter(None, conversions), None):
            results = list(map(convert, results))
        return _plain.decode(self._result, results)

    def memory_needed(self, /, *args: Any, **kwargs: Any) -> int | None:
        return self._memory_needed_gathered(*self._gather(args, kwargs))

    def _describe(self) -> tuple[dict[str, str], _interface.Constants]:
        return {}, {}  # It holds both already.

    def _gather(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Gathered:
        bound = self.__signature__.bind(*args, **kwargs)
        bound.apply_defaults()
        arrays: dict[int, tuple[str, Any]] = {}
        scalars: list[object] = []
        for item in self._inputs:
            name, value = item["name"], _follow(item, bound.arguments)
            if "scalar" in item:
                scalars.append(_scalar(item, value, self._scalar_types[len(scalars)]))
            elif "array" not in item:
                _check(item, value)
            elif not _interop.is_array(value):
                raise TypeError(f"{name} must be an array, not a {type(value).__name__}")
            elif (first := arrays.setdefault(item["array"], (name, value)))[1] is not value:
                raise TypeError(f"the program was compiled for {name} and {first[0]} as one array")
        in_order = (arrays[position] for position in range(len(arrays)))
        return [(array, _interop.source_of(array, name)) for name, array in in_order], scalars


def _flat_interface(signature: _core.Signature) -> dict[str, Any]:
    """That of a program built in C++: its arrays, and then its scalars."""
    given = [p.name for p in signature.arrays] + [p.name for p in signature.scalars]
    usable = len(set(given)) == len(given) and all(map(_is_parameter_name, given))
    names = given if usable else [f"argument{position}" for position in range(len(given))]
    count, results = len(signature.arrays), len(signature.results)
    leaves = tuple(_plain.Leaf(position) for position in range(results))
    return {
        "parameters": [{"name": name, "kind": "positional_or_keyword"} for name in names],
        "inputs": [
            {"name": given[i], "path": [name], **({"array": i} if i < count else {"scalar": "any"})}
            for i, name in enumerate(names)
        ],
        "weak": [False] * results,
        "result": _plain.encode(leaves[0] if results == 1 else leaves or None),
    }


def _is_parameter_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _parameter(described: dict[str, Any]) -> inspect.Parameter:
    default = _plain.decode(described.get("default", inspect.Parameter.empty))
    kind = getattr(inspect.Parameter, described["kind"].upper())
    return inspect.Parameter(described["name"], kind, default=default)


def _follow(item: dict[str, Any], arguments: dict[str, Any]) -> Any:
    parameter, *steps = item["path"]
    value = arguments[parameter]
    try:
        for step, key in steps:
            if step == "item" and not tree.has_items(value):
                raise LookupError
            value = value[_plain.decode(key)] if step == "item" else getattr(value, key)
    except (LookupError, AttributeError, TypeError):
        raise TypeError(f"the program needs {item['name']}, which {parameter} lacks") from None
    return value


def _scalar(item: dict[str, Any], value: Any, dtype: np.dtype[Any]) -> object:
    """Whether it is Python's or NumPy's decides how it promotes, so that must not change."""
    python_type = {"b": bool, "i": int, "u": int, "c": complex}.get(dtype.kind, float)
    if item["scalar"] != "python" and type(value) is dtype.type:
        return value
    if item["scalar"] != "numpy" and type(value) is python_type:
        return dtype.type(value)
    expected = f"numpy.{dtype}" if item["scalar"] == "numpy" else python_type.__name__
    raise TypeError(f"{item['name']} must be of type {expected}, not {type(value).__name__}")


def _check(item: dict[str, Any], value: Any) -> None:
    name = item["name"]
    if "equals" in item and _plain.fingerprint(value) != item["equals"]:
        raise TypeError(f"{name} is {value!r}, but the program was compiled for {item['shown']}")
    if "length" in item and not (tree.has_items(value) and len(value) == item["length"]):
        raise TypeError(f"{name} must be a list or a tuple of {item['length']} items")
    if "keys" in item:
        keys = list(_plain.decode(item["keys"]))
        if not isinstance(value, dict) or list(value) != keys:
            raise TypeError(f"{name} must be a dict with the keys {keys}, in that order")
