"""The loops that a comprehension, or a generator that a builtin consumes, stands for."""

import ast
import builtins
import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_ITEMS, _RESULT = "__items_of_comprehension__", "__result_of_comprehension__"
# What comes before the loops, what each item does, and what comes after.
_TEMPLATES = {
    "list": ("RESULT = []", "RESULT.append(ITEM)", "return RESULT"),
    "set": ("RESULT = {*()}", "RESULT.add(ITEM)", "return RESULT"),
    "dict": ("RESULT = {}", "RESULT[KEY] = ITEM", "return RESULT"),
    "sum": ("RESULT = 0", "RESULT = RESULT + ITEM", "return RESULT"),
    "any": ("pass", "if ITEM: return True", "return False"),
    "all": ("pass", "if not ITEM: return False", "return True"),
}
_TAKE_LISTS = (list, tuple, set, dict, sorted, sum, min, max, math.prod, math.fsum, np.fromiter)


@dataclass(frozen=True)
class Use:
    template: str
    then: Any = None
    call: ast.Call | None = None
    """If there is one, the result is its first argument, and `then` is what it calls."""


def collector(node: Comprehension) -> Use:
    return Use({ast.SetComp: "set", ast.DictComp: "dict"}.get(type(node), "list"))


def consumer(callee: object, call: ast.Call) -> Use | None:
    """What a call does with the generator that is its first argument, if it takes all at once."""
    is_alone = len(call.args) == 1 and not call.keywords
    for name in ("sum", "any", "all"):
        if is_alone and callee is getattr(builtins, name):
            return Use(name)
    return Use("list", callee, call) if any(callee is f for f in _TAKE_LISTS) else None


def is_fresh(iterable: ast.expr) -> bool:
    """Whether nothing but this loop can have the iterator."""
    return isinstance(iterable, ast.Call) or getattr(iterable, "id", None) == _ITEMS


class _Filled(ast.NodeTransformer):
    def __init__(self, node: Comprehension) -> None:
        is_dict = isinstance(node, ast.DictComp)
        self._node = node
        self._parts = {"KEY": node.key, "ITEM": node.value} if is_dict else {"ITEM": node.elt}  # type: ignore[union-attr]

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Name) and node.id in self._parts:
            return self._parts[node.id]
        if isinstance(node, ast.Name):
            node.id = _RESULT
        return ast.copy_location(self.generic_visit(node), self._node)


@functools.lru_cache(maxsize=1024)
def as_function(node: Comprehension, template: str) -> ast.FunctionDef:
    """It takes the first iterable. The same node gives the same tree, as places are known by it."""
    before, body, after = (_Filled(node).visit(ast.parse(t).body[0]) for t in _TEMPLATES[template])
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = ast.copy_location(ast.If(test, [body], []), test)
        is_first = clause is node.generators[0]
        items = ast.copy_location(ast.Name(_ITEMS, ast.Load()), node) if is_first else clause.iter
        body = ast.copy_location(ast.For(clause.target, items, [body], []), node)
    function: Any = ast.parse("def comprehension(items): pass").body[0]
    function.args.args[0].arg, function.body = _ITEMS, [before, body, after]
    return ast.copy_location(function, node)  # type: ignore[no-any-return]
