"""Rewrites a function that calls itself as one loop, with a stack of its own.

The body is cut into straight pieces at each such call. A variable says which piece runs next, and
each call keeps the variables that it will need afterwards in lists:

    def factorial(n):                      while True:
        if n < 2:                              if piece == 0:
            return 1                               piece = 1 if n < 2 else 2
        return n * factorial(n - 1)            if piece == 1:
                                                   result = 1; leave
                                               if piece == 2:
                                                   saved_n.append(n); returns.append(3)
                                                   n = n - 1; piece = 0
                                               if piece == 3:
                                                   n = saved_n.pop(); result = n * result; leave

where to leave is `piece = returns.pop()`. That list starts with a piece that really returns.
"""

import ast
import copy
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from tilestitch._core import CompileError
from tilestitch._front.liveness import assigned_in, locals_of, reads_of
from tilestitch._front.source import Definition

MAX_RECURSION = 1_000_000
"""How deeply a function may call itself at run time."""

_NEXT, _RESULT, _RETURNS = "the next step", "the result of a call", "the calls under way"
_DONE = -1
_SCOPES = (ast.Lambda, ast.FunctionDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _set(name: str, value: Any) -> ast.stmt:
    return ast.Assign(
        [ast.Name(name, ast.Store())], value if isinstance(value, ast.expr) else ast.Constant(value)
    )


def _method(owner: str, name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(_name(owner), name, ast.Load()), list(args), [])


def _is_next(number: int) -> ast.expr:
    return ast.Compare(_name(_NEXT), [ast.Eq()], [ast.Constant(number)])


@dataclass(eq=False)
class _Piece:
    body: list[ast.stmt] = field(default_factory=list)
    following: list["_Piece"] = field(default_factory=list)
    number: int = -1
    live: frozenset[str] = frozenset()
    """The variables whose values on entry may be read."""


@dataclass
class _Site:
    """A call, which ends the piece `before`. Each argument is in a variable by then."""

    before: _Piece
    after: _Piece
    arguments: dict[str, str]


def _bound(node: ast.FunctionDef, call: ast.Call) -> dict[str, ast.expr]:
    """The expression for each parameter. An instance is the first argument of its method."""
    given = node.args
    if given.vararg or given.kwarg or any(isinstance(arg, ast.Starred) for arg in call.args):
        raise CompileError(f"{node.name} calls itself at run time, so it cannot take *args")
    names = [argument.arg for argument in (*given.posonlyargs, *given.args)]
    owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    bound = dict(zip(names, [*owner, *call.args], strict=False))
    bound |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    defaults = dict(zip(reversed(names), reversed(given.defaults), strict=False))
    defaults |= {a.arg: d for a, d in zip(given.kwonlyargs, given.kw_defaults, strict=True) if d}
    return bound | {name: default for name, default in defaults.items() if name not in bound}


def _calls_in(node: ast.FunctionDef, part: ast.AST) -> Iterator[ast.Call]:
    first = [argument.arg for argument in node.args.args[:1]]
    for inner in ast.walk(part):
        match inner:
            case ast.Call(func=ast.Name(name)) if name == node.name:
                yield inner
            case ast.Call(func=ast.Attribute(ast.Name("self"), name)) if (
                name == node.name and first == ["self"]
            ):
                yield inner


def calls_itself(node: Definition) -> bool:
    return isinstance(node, ast.FunctionDef) and any(_calls_in(node, node))


def _jumps_out(node: ast.AST, in_loop: bool = False) -> bool:
    if isinstance(node, ast.Return) or (isinstance(node, ast.Break | ast.Continue) and not in_loop):
        return True
    in_loop = in_loop or isinstance(node, ast.For | ast.While)
    return not isinstance(node, _SCOPES) and any(
        _jumps_out(part, in_loop) for part in ast.iter_child_nodes(node)
    )


class _Cutter:
    def __init__(self, node: ast.FunctionDef) -> None:
        self.pieces: list[_Piece] = []
        self.sites: list[_Site] = []
        self._node = node
        self._loops: list[tuple[_Piece, _Piece]] = []
        self._numbers = itertools.count()
        self._place: ast.AST = node
        returns = [part.value for part in ast.walk(node) if isinstance(part, ast.Return)]
        calls = list(_calls_in(node, node))
        self.has_result = any(
            value and value not in calls and getattr(value, "value", 0) is not None
            for value in returns
        )
        changed = assigned_in(*node.body) | {
            name
            for call in calls
            for name, value in _bound(node, call).items()
            if getattr(value, "id", None) != name
        }
        # An update in place, such as `x += 1` of an array, is a change too: the safe side.
        self.shared = locals_of(node) - changed
        """The parameters that are the same in every call."""
        self._begin(_Piece())
        self._cut(node.body)
        self._leave(None)

    def _begin(self, piece: _Piece) -> None:
        piece.number = len(self.pieces)
        self.pieces.append(piece)

    def _add(self, statement: ast.stmt) -> None:
        if not hasattr(statement, "lineno"):
            ast.copy_location(statement, self._place)
        self.pieces[-1].body.append(statement)

    def _go(self, *targets: _Piece, test: ast.expr | None = None) -> None:
        """Ends the piece. With a `test`, it goes to the first target if that holds."""
        if test:
            yes, no = cast(Any, targets)  # They become their numbers in the end.
            self._add(_set(_NEXT, ast.IfExp(test, ast.Constant(yes), ast.Constant(no))))
        else:
            self._add(_set(_NEXT, targets[0]))
        self.pieces[-1].following += targets

    def _leave(self, value: ast.expr | None) -> None:
        if self.has_result and value is None:
            message = ast.Constant(
                f"{self._node.name} returns None on one path, and a value on another"
            )
            self._add(ast.Raise(ast.Call(_name("TypeError"), [message], [])))
        else:
            self._add(
                _set(_RESULT, value) if self.has_result else ast.Expr(value or ast.Constant(None))
            )
            self._add(_set(_NEXT, _method(_RETURNS, "pop")))
        self._begin(_Piece())

    def _keep(self, value: ast.expr) -> ast.Name:
        name = f"value {next(self._numbers)} of {self._node.name}"
        self._add(_set(name, value))
        return _name(name)

    def _cut(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._place = statement
            if not any(_calls_in(self._node, statement)) and not _jumps_out(statement):
                self._add(statement)
                continue
            match statement:
                case ast.Return(value):
                    self._leave(value and self._flat(value))
                case ast.If(test, body, orelse):
                    self._branch(test, lambda: self._cut(body), lambda: self._cut(orelse))
                case ast.While(test, body, orelse):
                    self._loop(test, body, orelse)
                case ast.For():
                    self._count(statement)
                case ast.Break() | ast.Continue():
                    self._go(self._loops[-1][isinstance(statement, ast.Break)])
                    self._begin(_Piece())
                case ast.AugAssign(ast.Name()) | ast.Assign() | ast.AnnAssign() | ast.Expr() if (
                    statement.value
                ):
                    statement.value = self._flat(statement.value)
                    self._add(statement)
                case ast.AugAssign(target, op, value):
                    old = copy.copy(target)
                    old.ctx = ast.Load()
                    self._add(ast.Assign([target], self._flat(ast.BinOp(old, op, value))))
                case _:
                    raise self._refusal(statement)

    def _refusal(self, node: ast.AST) -> CompileError:
        return CompileError(
            f"{self._node.name} calls itself at run time inside a {type(node).__name__}; make that "
            "call in a plain statement or a `for` loop"
        )

    def _branch(self, test: ast.expr, yes: Any, no: Any) -> None:
        sides, end = (_Piece(), _Piece()), _Piece()
        self._go(*sides, test=self._flat(test))
        for piece, fill in zip(sides, (yes, no), strict=True):
            self._begin(piece)
            fill()
            self._go(end)
        self._begin(end)

    def _loop(self, test: ast.expr, body: list[ast.stmt], orelse: list[ast.stmt]) -> None:
        head, inside, otherwise, end = (_Piece() for _ in range(4))
        self._go(head)
        self._begin(head)
        self._go(inside, otherwise, test=self._flat(test))
        self._begin(inside)
        self._loops.append((head, end))
        self._cut(body)
        self._loops.pop()
        self._go(head)
        self._begin(otherwise)
        self._cut(orelse)
        self._go(end)
        self._begin(end)

    def _count(self, loop: ast.For) -> None:
        """A `for` becomes a `while` over positions."""
        position = self._keep(ast.Constant(0))
        item: ast.expr
        match items := self._flat(loop.iter):
            case ast.Call(ast.Name("range") as callee, bounds):
                kept = [x if isinstance(x, ast.Constant) else self._keep(x) for x in bounds]
                items = ast.Call(callee, [*kept], [])
                item = position if len(kept) < 3 else ast.BinOp(position, ast.Mult(), kept[2])
                item = item if len(kept) < 2 else ast.BinOp(kept[0], ast.Add(), item)
            case _:
                is_fixed = not (reads_of(items) & locals_of(self._node)) - self.shared
                items = (
                    items
                    if is_fixed and isinstance(items, ast.Name | ast.Tuple)
                    else self._keep(items)
                )
                item = ast.Subscript(items, position, ast.Load())
        step = [
            ast.Assign([loop.target], item),
            _set(position.id, ast.BinOp(position, ast.Add(), ast.Constant(1))),
        ]
        test = ast.Compare(position, [ast.Lt()], [ast.Call(_name("len"), [items], [])])
        self._loop(test, [*(ast.copy_location(s, loop) for s in step), *loop.body], loop.orelse)

    def _flat(self, node: ast.expr) -> ast.expr:
        """The expression, with the function's own calls, and all before them, already made."""
        calls = list(_calls_in(self._node, node))
        if not calls:
            return node
        if isinstance(node, ast.IfExp | ast.BoolOp):
            return self._choose(node)
        if isinstance(node, _SCOPES):
            raise self._refusal(node)
        if calls[0] is node:
            return self._call(calls[0])
        parts: list[Any] = [
            getattr(part, "value", part) if isinstance(part, ast.keyword | ast.Starred) else part
            for part in ast.iter_child_nodes(node)
            if isinstance(part, ast.expr | ast.keyword)
        ]
        last = max(i for i, part in enumerate(parts) if any(_calls_in(self._node, part)))
        made: dict[int, Any] = {}
        for part in parts[: last + 1]:
            is_inert = isinstance(part, ast.Name | ast.Constant) or part is getattr(
                node, "func", None
            )
            flat = self._flat(part)
            made[id(part)] = flat if is_inert or isinstance(flat, ast.Name) else self._keep(flat)
        return copy.deepcopy(node, made)

    def _choose(self, node: ast.IfExp | ast.BoolOp) -> ast.expr:
        if isinstance(node, ast.IfExp):
            name, test, sides = f"choice {next(self._numbers)}", node.test, [node.body, node.orelse]
        else:
            first, *rest = node.values
            test = self._keep(self._flat(first))
            name, sides = test.id, [rest[0] if len(rest) == 1 else ast.BoolOp(node.op, rest), test]
            sides = sides if isinstance(node.op, ast.And) else sides[::-1]

        def choose(side: ast.expr) -> None:
            self._add(_set(name, self._flat(side)))

        self._branch(test, *(functools.partial(choose, side) for side in sides))
        return _name(name)

    def _call(self, call: ast.Call) -> ast.expr:
        given = _bound(self._node, call).items()
        arguments = {
            name: self._keep(self._flat(value)).id
            for name, value in given
            if name not in self.shared
        }
        # This keeps them live.
        self._add(ast.Expr(ast.Tuple([*map(_name, arguments.values())], ast.Load())))
        self.sites.append(_Site(self.pieces[-1], _Piece(), arguments))
        self.pieces[-1].following.append(self.sites[-1].after)
        self._begin(self.sites[-1].after)
        return self._keep(_name(_RESULT)) if self.has_result else ast.Constant(None)


def _find_live(pieces: list[_Piece]) -> None:
    has_changed = True
    while has_changed:
        has_changed = False
        for piece in reversed(pieces):
            live = frozenset[str]().union(*(other.live for other in piece.following))
            for statement in reversed(piece.body):
                is_certain = isinstance(statement, ast.Assign)
                live = live - (assigned_in(statement) if is_certain else set()) | reads_of(
                    statement
                )
            has_changed |= live != piece.live
            piece.live = live


def _reachable(pieces: list[_Piece]) -> list[_Piece]:
    found = [pieces[0]]
    for piece in found:
        found += [other for other in dict.fromkeys(piece.following) if other not in found]
    return sorted(found, key=lambda piece: piece.number)


def _link(site: _Site, own: frozenset[str]) -> list[str]:
    """Makes the call, and takes its variables back. Gives the names of its lists."""
    lists = {f"{name} at call {site.after.number}": name for name in sorted(site.after.live & own)}
    was_made = f"whether call {site.after.number} was made"
    too_deep = ast.Compare(
        ast.Call(_name("len"), [_name(_RETURNS)], []), [ast.GtE()], [ast.Constant(MAX_RECURSION)]
    )
    error = ast.Call(_name("RuntimeError"), [ast.Constant("maximum recursion depth exceeded")], [])
    site.before.body += [
        ast.If(too_deep, [ast.Raise(error)], []),
        *(ast.Expr(_method(saved, "append", _name(name))) for saved, name in lists.items()),
        ast.Expr(_method(_RETURNS, "append", ast.Constant(site.after.number))),
        *(_set(name, _name(value)) for name, value in site.arguments.items()),
        _set(was_made, True),
        _set(_NEXT, 0),
    ]
    # Until the compiler has seen the call, it does not know what the lists hold, and must stop.
    site.after.body[:0] = [
        ast.Expr(_name(was_made)),
        *(_set(name, _method(saved, "pop")) for saved, name in lists.items()),
    ]
    return list(lists)


@functools.lru_cache(maxsize=256)
def as_loop(node: ast.FunctionDef) -> ast.FunctionDef:
    result = copy.deepcopy(node)
    cutter = _Cutter(result)
    pieces = _reachable(cutter.pieces)
    _find_live(pieces)
    own = assigned_in(*(statement for piece in pieces for statement in piece.body))
    own = (own | locals_of(result)) - cutter.shared - {_NEXT, _RESULT}
    lists = [name for site in cutter.sites if site.before in pieces for name in _link(site, own)]
    steps: list[ast.stmt] = [ast.If(_is_next(piece.number), piece.body, []) for piece in pieces]
    steps.append(
        ast.If(_is_next(_DONE), [ast.Return(_name(_RESULT) if cutter.has_result else None)], [])
    )
    result.body = [
        *(_set(name, ast.List([], ast.Load())) for name in lists),
        _set(_RETURNS, ast.List([ast.Constant(_DONE)], ast.Load())),
        _set(_NEXT, 0),
        ast.While(ast.Constant(True), steps, []),
    ]
    for part in ast.walk(result):
        if isinstance(part, ast.Constant) and isinstance(part.value, _Piece):
            part.value = part.value.number
    return ast.fix_missing_locations(result)
