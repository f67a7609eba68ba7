"""`print`. The program hands its values to Python, which formats them, in program order."""

import ast
import ctypes
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilestitch import _core
from tilestitch._core import Kind, Value
from tilestitch._front import data, foreign, tree
from tilestitch._front.session import current
from tilestitch._front.traced import Traced, contains_traced

Build = Callable[[Iterator[int]], Any]
"""Makes an object anew, from the words that the program passes."""


@dataclass
class _Later:
    """Text that is made of run-time values."""

    function: Callable[..., Any]
    args: list[Any]


def _formatted(conversion: int, value: Any, specification: str) -> str:
    return f"{{{'' if conversion < 0 else '!' + chr(conversion)}:{{}}}}".format(
        value, specification
    )


def _is_text(node: ast.expr) -> bool:
    match node:
        case ast.Constant(value=str()) | ast.JoinedStr() | ast.Call(func=ast.Name("str" | "repr")):
            return True
        case ast.Call(func=ast.Attribute(attr="format", value=owner)):
            return _is_text(owner)
        case ast.BinOp(op=ast.Add() | ast.Mod()):
            return _is_text(node.left) or (isinstance(node.op, ast.Add) and _is_text(node.right))
    return False


def argument(node: ast.expr, evaluate: Callable[[ast.expr], Any]) -> Any:
    """An argument of `print`. Text that it makes is left until the program runs."""

    def later(function: Callable[..., Any], *parts: ast.expr) -> _Later:
        return _Later(function, [argument(part, evaluate) for part in parts])

    match node:
        case ast.JoinedStr():
            return later(lambda *parts: "".join(parts), *node.values)
        case ast.FormattedValue():
            constants = (ast.Constant(node.conversion), node.format_spec or ast.Constant(""))
            return later(_formatted, constants[0], node.value, constants[1])
        case ast.BinOp() if _is_text(node):
            return later(
                operator.add if isinstance(node.op, ast.Add) else operator.mod,
                node.left,
                node.right,
            )
        case ast.Call(func=ast.Attribute(value=owner), keywords=[]) if _is_text(node):
            return later(str.format, owner, *node.args)
        case ast.Call(args=[only], keywords=[]) if _is_text(node):
            return later(evaluate(node.func), only)
    return evaluate(node)


def _array(value: Value, passed: list[Value]) -> Build:
    dtype, rank = value.dtype, value.ndim
    passed += [_core.copy(value), *value.shape()]

    def build(words: Iterator[int]) -> Any:
        address, shape = next(words), [next(words) for _ in range(rank)]
        size = math.prod(shape) * dtype.itemsize
        return np.frombuffer(ctypes.string_at(address, size) if size else b"", dtype).reshape(shape)

    return build


def _scalar(x: Traced, passed: list[Value]) -> Build:
    dtype, is_weak = x.value.dtype, x.value.kind is Kind.Weak
    wide = np.dtype(np.int64 if dtype.kind in "biu" else np.float64)
    parts = ("np.real", "np.imag")[: 1 + (dtype.kind == "c")]
    for part in parts:
        number: Any = _core.call_named(current().flow, part, [x.use()], {})
        passed.append(_core.view(_core.astype(number, wide), np.dtype(np.int64)))

    def build(words: Iterator[int]) -> Any:
        bits = np.array([next(words) for _ in parts]).view(complex if dtype.kind == "c" else wide)
        return bits.astype(dtype).item() if is_weak else bits.astype(dtype)[0]

    return build


class _Shown:
    """An object of the user's, as it looks while compiling."""

    def __init__(self, obj: object) -> None:
        self._texts = data.run(str, obj), data.run(repr, obj)

    def __str__(self) -> str:
        return str(self._texts[0])

    def __repr__(self) -> str:
        return str(self._texts[1])


def _builder(obj: Any, passed: list[Value]) -> Build:
    if isinstance(obj, Traced):
        return _array(obj.use(), passed) if obj.is_array else _scalar(obj, passed)
    if isinstance(obj, _Later):
        args = [_builder(arg, passed) for arg in obj.args]
        return lambda words: obj.function(*[arg(words) for arg in args])
    if type(obj) in (tuple, list, dict) or contains_traced(obj):
        whole = current().growth.finished(obj)
        parts = [_builder(part, passed) for part in tree.children(whole).values()]
        rebuild = tree.rebuilder(whole)
        return lambda words: rebuild([part(words) for part in parts])
    constant = obj if isinstance(obj, data.IMMUTABLE) else _Shown(obj)
    return lambda _: constant


def lower(
    *args: Any, sep: Any = " ", end: Any = "\n", file: Any = None, flush: Any = False
) -> None:
    passed: list[Value] = []
    build = _builder([sep, end, flush, *args], passed)
    stream = current().outside.pin(file)

    def show(*words: int) -> None:
        separator, ending, flushes, *objects = build(iter(words))
        print(*objects, sep=separator, end=ending, file=stream, flush=flushes)

    foreign.call_back(show, passed, "print")
