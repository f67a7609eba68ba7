"""Describes how a function's arguments become its program's, so that a saved one is called alike.

The description is JSON in the file's metadata, specified in `docs/file-format.md`. It is made from
the guards: those that start at the arguments become its inputs. All that the others read is
compiled in, or is an array that the file must hold.
"""

import dataclasses
import inspect
import json
from typing import Any

from tilestitch import _core, _interop, _plain
from tilestitch._core import Access, Guard, Test
from tilestitch._front.libraries import is_library
from tilestitch._front.outside import class_member
from tilestitch._ranks.group import Group

RESERVED = "tilestitch."
KEY = RESERVED + "python"

Constants = dict[int, tuple[object, _core.ArraySource]]
Path = list[Any]
"""A parameter's name, and then `["item", key]` or `["attribute", name]` for each step."""


def describe(
    program: _core.Variant, signature: inspect.Signature, names: list[str]
) -> tuple[dict[str, str], Constants]:
    """The metadata to add, and the captured arrays by their positions."""
    guards, parameters = program._guards(), dict(signature.parameters)
    paths = argument_paths(guards, list(parameters))
    for guard in guards:
        # What is compared by identity, or read by calling Python, is no part of the description.
        is_compared = guard.test is Test.Same
        numbers = [guard.parent, guard.parameter] if is_compared else [guard.parent]
        for number in numbers if is_compared or guard.access is Access.Call else ():
            if number in paths and guards[number - 1].test is Test.Type:
                raise _unsaved(names[number - 1], guards[number - 1].expected, paths[number])
    constants = _captured_arrays(guards, paths, names)
    inputs = []
    for number, path in paths.items():
        guard, name = guards[number - 1], names[number - 1]
        if _is_unrecognisable(guard, path):
            kind = guard.expected if guard.test is Test.Type else type(guard.expected)
            raise _unsaved(name, kind, path)
        if path[-1] == ["attribute", "__dict__"]:
            continue  # A loaded program makes its results from the fields alone.
        if test := _test_of(guard, constants):
            inputs.append({"name": name, "path": path, **test})
    description = {
        "parameters": _parameters(list(parameters.values())),
        "inputs": inputs,
        "weak": program._weak(),
        "result": _result(program),
    }
    return {KEY: json.dumps(description)}, constants


def _is_unrecognisable(guard: Guard, path: Path) -> bool:
    if guard.test in (Test.Is, Test.Equals):
        return _plain.fingerprint(guard.expected) is None
    kind: Any = guard.expected
    if guard.test is not Test.Type or issubclass(kind, tuple | list | dict | Group):
        return False
    return not dataclasses.is_dataclass(kind) and (len(path) > 1 or is_library(kind))


def _unsaved(name: str, kind: Any, path: Path) -> TypeError:
    return TypeError(
        f"cannot save the program: {name} is a {kind.__name__}, which a loaded program could not "
        f"recognise. Save a function that captures {path[0]}, such as a lambda, instead of one "
        "that takes it."
    )


def argument_paths(guards: list[Guard], parameters: list[str]) -> dict[int, Path]:
    """By the number of each guard that reaches its object through the arguments' containers."""
    paths: dict[int, Path] = {}
    for number, guard in enumerate(guards, 1):
        key: Any = guard.key
        if guard.access not in (Access.Item, Access.Attribute):
            continue
        if guard.parent == 0:
            paths[number] = [parameters[key]]
        elif guard.parent in paths and guards[guard.parent - 1].test is not Test.Is:
            step = "item" if guard.access is Access.Item else "attribute"
            paths[number] = [*paths[guard.parent], [step, _plain.encode(key)]]
    return paths


def _captured_arrays(guards: list[Guard], paths: dict[int, Path], names: list[str]) -> Constants:
    def read(guard: Guard) -> Any:
        key: Any = guard.key
        if guard.test is Test.Is:
            return guard.expected
        if guard.access is Access.Root:
            return key
        parent: Any = read(guards[guard.parent - 1]) if guard.parent else None
        if guard.access is Access.Call:
            return key(parent)
        if guard.access is Access.Declared:
            return class_member(parent, key)
        return parent[key] if guard.access is Access.Item else getattr(parent, key)

    arrays = {n: guard for n, guard in enumerate(guards, 1) if guard.test is Test.Array}
    passed = {guard.parameter: names[n - 1] for n, guard in arrays.items() if n in paths}
    constants: Constants = {}
    for number in arrays.keys() - paths.keys():
        guard, name = arrays[number], names[number - 1]
        if guard.parameter in passed:
            raise ValueError(
                f"cannot save the program: it was compiled with {passed[guard.parameter]} and the "
                f"captured {name} as one array. Compile it for a copy."
            )
        array = read(guard)
        constants[guard.parameter] = (array, _interop.source_of(array, name))
    return constants


def _test_of(guard: Guard, constants: Constants) -> dict[str, Any] | None:
    match guard.test:
        case Test.Array:
            return {"array": guard.parameter - sum(fixed < guard.parameter for fixed in constants)}
        case Test.Scalar:
            kind: Any = guard.expected
            return {"scalar": "numpy" if hasattr(kind, "dtype") else "python"}
        case Test.Is | Test.Equals:
            expected = guard.expected
            shown = getattr(expected, "__name__", None) or repr(expected)
            return {"equals": _plain.fingerprint(expected), "shown": shown}
        case Test.Length:
            return {"length": guard.expected}
        case Test.Keys:
            return {"keys": _plain.encode(guard.expected)}
    return None


def _parameters(parameters: list[inspect.Parameter]) -> list[dict[str, Any]]:
    """One whose default is not data is required, and so are the positional ones before it."""
    described = [{"name": p.name, "kind": p.kind.name.lower()} for p in parameters]
    for position, parameter in enumerate(parameters):
        if parameter.default is parameter.empty:
            continue
        try:
            described[position]["default"] = _plain.encode(parameter.default)
        except TypeError:
            for earlier in described[: 0 if parameter.kind is parameter.KEYWORD_ONLY else position]:
                earlier.pop("default", None)
    return described


def _result(program: _core.Variant) -> Any:
    leaves = [_plain.Leaf(position) for position in range(len(program._weak()))]
    assemble: Any = program._assemble()
    try:
        return _plain.encode(leaves[0] if assemble is None else assemble(leaves))
    except TypeError as error:
        raise TypeError(f"cannot save the program: in its result, {error}") from None
