"""Which variables a loop or a branch must carry: those that it assigns and that are read later."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tilestitch._front.source import Definition, parameters_of

Names = frozenset[str]
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
# These keep no iterator that they are given.
_CONSUMERS = {"sum", "min", "max", "any", "all", "tuple", "list", "sorted", "set", "dict"}


def _bindings(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.FunctionDef):
        yield node.name
    elif not isinstance(node, ast.Lambda | _COMPREHENSIONS):
        for child in ast.iter_child_nodes(node):
            yield from _bindings(child)


def assigned_in(*nodes: ast.AST) -> Names:
    """The names that these bind or delete in their own scope."""
    return frozenset(name for node in nodes for name in _bindings(node))


def locals_of(node: Definition) -> Names:
    body = node.body if isinstance(node.body, list) else [node.body]
    return assigned_in(*body) | frozenset(parameters_of(node))


def reads_of(node: ast.AST) -> Names:
    if isinstance(node, ast.Name):
        return frozenset([node.id] if isinstance(node.ctx, ast.Load) else [])
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        return reads_of(node.value) | {node.target.id}
    inside = frozenset[str]().union(*map(reads_of, ast.iter_child_nodes(node)))
    if isinstance(node, Definition):
        return inside - locals_of(node) | reads_of(node.args)
    if isinstance(node, _COMPREHENSIONS):
        targets = assigned_in(*(clause.target for clause in node.generators))
        return inside - targets | reads_of(node.generators[0].iter)
    return inside


def _stores(node: ast.AST) -> Iterator[tuple[Names, ast.expr]]:
    """The variables that may hold a value afterwards, as in `a[0] = value` or `a.add(value)`."""
    match node:
        case ast.Assign(targets, value):
            yield assigned_in(*targets).union(*map(reads_of, targets)), value
        case ast.Expr(ast.Call(ast.Attribute(holder), args)):
            yield from ((reads_of(holder), value) for value in args)


def _deferred_in(node: ast.AST) -> list[ast.AST]:
    """The lambdas and generators that may be a part of a value, and so read variables later."""
    consumed = {
        argument
        for call in ast.walk(node)
        if isinstance(call, ast.Call) and getattr(call.func, "id", None) in _CONSUMERS
        for argument in call.args
        if isinstance(argument, ast.GeneratorExp)
    }
    deferred = (part for part in ast.walk(node) if isinstance(part, ast.Lambda | ast.GeneratorExp))
    return [part for part in deferred if part not in consumed]


def _passed_on(node: ast.AST) -> Iterator[ast.Name]:
    """The variables whose own values may be a part of this one."""
    if isinstance(node, ast.Name):
        yield node
    elif isinstance(node, ast.Tuple | ast.List | ast.Dict | ast.IfExp | ast.Subscript):
        for child in ast.iter_child_nodes(node):
            yield from _passed_on(child)
    elif isinstance(node, ast.Call) and getattr(node.func, "id", None) not in _CONSUMERS:
        for argument in node.args:  # As in `map(f, items)`.
            yield from _passed_on(argument)


@dataclass(frozen=True)
class Carried:
    """Of one `if`, `for` or `while`. Each list is sorted, so that programs are reproducible."""

    assigned: Names
    after: list[str]
    each_iteration: list[str]


class Liveness:
    """Looks up what each compound statement of a function carries."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self._carried: dict[ast.stmt, Carried] = {}
        self._heads: dict[ast.stmt, Names] = {}
        self._loops: list[tuple[Names, Names]] = []  # What is live at `break` and at `continue`.
        # Using a nested function reads the variables that it captures.
        self._captures: dict[str, Names] = {}
        for node in ast.walk(function):
            if isinstance(node, ast.FunctionDef) and node is not function:
                self._note_captures([node.name], [node])
            for holders, value in _stores(node):
                self._note_captures(holders, _deferred_in(value))
        for holders, value in (store for node in ast.walk(function) for store in _stores(node)):
            passed = [name for name in _passed_on(value) if self._captures.get(name.id)]
            self._note_captures(holders, passed)
        self._block(function.body, frozenset())

    def __getitem__(self, statement: ast.stmt) -> Carried:
        return self._carried[statement]

    def _note_captures(self, names: Iterable[str], functions: Iterable[ast.AST]) -> None:
        for name in names:
            known = self._captures.get(name, frozenset())
            self._captures[name] = known.union(*map(reads_of, functions))

    def _uses(self, node: ast.AST) -> Names:
        found, more = frozenset[str](), reads_of(node)
        while more != found:
            found = more
            more = found.union(*(self._captures.get(name, ()) for name in found))
        return found

    def _block(self, statements: list[ast.stmt], live: Names) -> Names:
        for statement in reversed(statements):
            live = self._before(statement, live)
        return live

    def _before(self, node: ast.stmt, after: Names) -> Names:
        match node:
            case ast.If():
                self._record(node, after, frozenset())
                sides = self._block(node.body, after) | self._block(node.orelse, after)
                return sides | self._uses(node.test)
            case ast.For() | ast.While():
                return self._before_loop(node, after)
            case ast.With():
                return self._block(node.body, after).union(*map(self._uses, node.items))
            case ast.Try():
                handled = frozenset[str]().union(
                    *(self._block(h.body, after) for h in node.handlers)
                )
                return self._block(node.body, self._block(node.orelse, after) | handled) | handled
            case ast.Break() | ast.Continue():
                return self._loops[-1][isinstance(node, ast.Continue)]
            case ast.Return() | ast.Raise():
                return self._uses(node)
            case ast.Delete():
                return after - assigned_in(node) | self._uses(node)
            case ast.AnnAssign(value=None):
                return after
        return after - assigned_in(node) | self._uses(node)

    def _before_loop(self, node: ast.For | ast.While, after: Names) -> Names:
        counted = isinstance(node, ast.For)
        header = node.target if isinstance(node, ast.For) else node.test
        endless = not counted and isinstance(header, ast.Constant) and bool(header.value)
        ending = frozenset() if endless else self._block(node.orelse, after)
        # Starting from the last answer keeps the passes over nested loops from multiplying.
        head, wider = None, ending | self._heads.get(node, frozenset())
        if isinstance(node, ast.For):  # A lazy iterator reads its variables at each step.
            wider = wider.union(*map(self._uses, _deferred_in(node.iter)))
            held = (self._uses(name) - {name.id} for name in _passed_on(node.iter))
            wider = wider.union(*held)
        while head != wider:
            head = wider
            self._loops.append((after, head))
            body = self._block(node.body, head)
            self._loops.pop()
            wider = head | body - assigned_in(header) | self._uses(header)
        self._heads[node] = wider
        self._record(node, after, wider)
        return wider | self._uses(node.iter) if isinstance(node, ast.For) else wider

    def _record(self, node: ast.stmt, after: Names, head: Names) -> None:
        assigned = assigned_in(node)
        self._carried[node] = Carried(assigned, sorted(assigned & after), sorted(assigned & head))
