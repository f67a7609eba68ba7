"""Finds the syntax tree of a function."""

import ast
import functools
import inspect
import linecache
import os
import sys
import time
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType

from tilestitch._core import CompileError

Definition = ast.FunctionDef | ast.Lambda

_IMPORTED_AT = time.time()
_PROMPTS = ("<stdin", "<python-input")

# The text of a file as it was when a function in it was jitted, in case it is edited later.
_remembered = weakref.WeakKeyDictionary[FunctionType, tuple[CodeType, list[str]]]()
# The file name and text that came with a pickled function, by the `signature_of` each code in it.
received: dict[str, tuple[str, list[str]]] = {}
# For each file name, the text of each file of that name that has been compiled from.
_compiled_from: dict[str, dict[str, list[str]]] = {}


def text_at(place: str) -> str:
    """The source line at a place such as "model.py:41". Empty if several files have that name."""
    name, _, line = place.rpartition(":")
    files = list(_compiled_from.get(name, {}).values())
    return "".join(files[0][int(line) - 1 : int(line)]).strip() if len(files) == 1 else ""


def remember_source(function: object) -> None:
    if isinstance(function, FunctionType):
        _remembered[function] = function.__code__, _lines_of(function)


def _lines_of(function: FunctionType) -> list[str]:
    filename = function.__code__.co_filename
    if filename == "<string>" and sys.argv[:1] == ["-c"]:
        return [sys.orig_argv[-len(sys.argv)]]
    linecache.checkcache(filename)
    lines = linecache.getlines(filename, function.__globals__) or _typed_at_prompt(function)
    return lines or received.get(signature_of(function.__code__), ("", []))[1]


def _typed_at_prompt(function: FunctionType) -> list[str]:
    """Python keeps this from 3.13 on."""
    if not function.__code__.co_filename.startswith(_PROMPTS):
        return []
    try:
        return inspect.findsource(function)[0]
    except OSError:
        return []


def signature_of(code: CodeType) -> str:
    """Tells code apart without its file name, which `cloudpickle` may erase."""
    return repr((code.co_qualname, code.co_varnames, _meaning(code), list(code.co_positions())))


def file_of(function: FunctionType) -> str:
    code = function.__code__
    if received and code.co_filename.startswith("<"):
        return received.get(signature_of(code), (code.co_filename,))[0]
    return code.co_filename


def text_of_function(function: FunctionType) -> list[str]:
    """The lines of its whole file or cell."""
    code, lines = _remembered.get(function, (None, []))
    return lines if lines and code is function.__code__ else _lines_of(function)


@functools.lru_cache(maxsize=64)
def _definitions_by_line(text: str) -> dict[int, list[Definition]]:
    found: dict[int, list[Definition]] = {}
    try:
        module = ast.parse(text)
    except SyntaxError:
        return found
    for node in ast.walk(module):
        if isinstance(node, Definition):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            found.setdefault(first, []).append(node)
    return found


def parameters_of(node: Definition) -> list[str]:
    """In the order of a code object's variables."""
    given = node.args
    every = (*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg)
    return [parameter.arg for parameter in every if parameter]


def _compiles_to(node: Definition, code: CodeType) -> bool:
    names = tuple(parameters_of(node))
    if getattr(node, "name", "<lambda>") != code.co_name or code.co_varnames[: len(names)] != names:
        return False
    if not isinstance(node, ast.Lambda):
        return True
    # Lambdas may share a line, so compare where their instructions came from.
    start = (node.body.lineno, node.body.col_offset)
    end = (node.body.end_lineno or 0, node.body.end_col_offset or 0)
    return all(
        start <= (line, column or 0) and (last_line, last_column) <= end
        for line, last_line, column, last_column in code.co_positions()
        if line and last_line and last_column
    )


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def _text_of(constant: object) -> str:
    """The order of a set differs between processes."""
    return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)


def _meaning(code: CodeType) -> object:
    return [
        (
            part.co_names,
            [_text_of(c) for c in part.co_consts if not isinstance(c, CodeType)],
            part.co_code,
        )
        for part in codes_in(code)
    ]


@functools.lru_cache(maxsize=8)
def _compiled(text: str) -> CodeType:
    code: CodeType = compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code


def _was_edited(code: CodeType, text: str) -> bool:
    """Whether the file is newer than this process's import of Tilestitch, and has other code."""
    try:
        is_new = os.path.getmtime(code.co_filename) > _IMPORTED_AT
    except OSError:
        return False
    # pytest rewrites assertions as it imports.
    if not is_new or any("@pytest_ar" in part.co_names for part in codes_in(code)):
        return False
    module = _compiled(text)
    same_place = (c for c in codes_in(module) if c.co_firstlineno == code.co_firstlineno)
    return all(_meaning(other) != _meaning(code) for other in same_place)


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    lines = text_of_function(function)
    file = file_of(function)
    _compiled_from.setdefault(os.path.basename(file), {})[file] = lines
    text = "".join(lines)
    on_line = _definitions_by_line(text).get(code.co_firstlineno, [])
    matches = [node for node in on_line if _compiles_to(node, code)]
    if not matches or _was_edited(code, text):
        raise CompileError(
            f"the source of {function.__name__} is unavailable in {code.co_filename}. Define it "
            "with `def` or `lambda` in a file or a notebook cell, or at the prompt of Python 3.13 "
            "or later, and import the file again if it has been edited."
        )
    return matches[-1]  # Of nested lambdas, the innermost.
