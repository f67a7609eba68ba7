"""Evaluates expressions. Constants are computed now; run-time values become builder calls."""

import ast
import builtins
import functools
import itertools
import operator
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NoReturn

from tilestitch._core import CompileError, ErrorKind
from tilestitch._front import attributes, calls, comprehensions, data, iteration, objects, printing
from tilestitch._front.composed import tables
from tilestitch._front.comprehensions import Comprehension, Use
from tilestitch._front.libraries import is_library, is_third_party
from tilestitch._front.liveness import Names, assigned_in
from tilestitch._front.merge import MaybeBound, Variables
from tilestitch._front.outside import MISSING
from tilestitch._front.session import NeedsConstantError, current
from tilestitch._front.source import Definition, file_of
from tilestitch._front.table import is_composed
from tilestitch._front.traced import Traced, is_unknown, named

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_INSTEAD: dict[type, str] = {
    ast.With: "`with` is supported only for np.errstate; put it around the call instead",
    ast.Global: "`global` is not supported; return the value, or write into an array",
    ast.Nonlocal: "`nonlocal` is not supported; return the value, or write into an array",
    ast.Yield: "generators are not supported; return a list",
    ast.YieldFrom: "generators are not supported; return a list",
    ast.Match: "`match` is not supported; use `if` and `elif`",
    ast.ClassDef: "a class cannot be defined here; define it outside the function",
    ast.NamedExpr: "`:=` is not supported in a comprehension, or in a part of an expression that a "
    "run-time value may skip; assign in a statement of its own",
}
_LONGEST_NAME = 40
_MAKERS = (
    *(ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp),
    *(ast.Call, ast.BinOp, ast.Subscript),
)

text_of = functools.lru_cache(maxsize=4096)(ast.unparse)


def refuse(node: ast.AST) -> NoReturn:
    raise CompileError(_INSTEAD.get(type(node), f"{type(node).__name__} is not supported"))


@dataclass
class Frame:
    """The variables of one call of a function, or of one comprehension."""

    function: FunctionType
    """The function from outside that holds this code, and so its globals and cells."""
    names: Names
    parent: "Frame | None" = None
    variables: Variables = field(default_factory=dict)


class Expressions:
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.session = current()
        self.control = self.session.control
        self._path = file_of(frame.function)
        self._file = os.path.basename(self._path)
        self._is_ours = is_composed(frame.function)
        self._statement_depth: int | None = None
        """Where the statement that is being executed began, among run-time loops and branches."""
        # Errors in code that the user did not write name the caller's line and variables.
        self._is_quiet = self._is_ours or is_third_party(frame.function, self.session.home)

    def define(self, node: Definition) -> Any:
        """The value of a nested function."""
        raise NotImplementedError

    def at(self, node: ast.expr | ast.stmt) -> None:
        """Errors from now on belong to this node's line."""
        self.control.is_composing = self._is_ours
        if not self._is_quiet:
            self.control.line = (self._path, node.lineno)
            self.control.set_place(f"{self._file}:{node.lineno}")

    def name(self, value: Any, name: str) -> Any:
        return value if self._is_quiet else named(value, name)

    def attribute_name(self, node: ast.Attribute) -> str:
        """In a class, Python mangles a private name."""
        scopes = self.frame.function.__code__.co_qualname.split(".")
        classes = [a for a, b in itertools.pairwise(scopes) if "<locals>" not in (a, b)]
        is_private = node.attr.startswith("__") and not node.attr.endswith("__")
        return f"_{classes[-1].lstrip('_')}{node.attr}" if is_private and classes else node.attr

    def evaluate(self, node: ast.expr) -> Any:
        return self.session.outside.resolve(self._evaluate(node))

    def optional(self, node: ast.expr | None) -> Any:
        return None if node is None else self.evaluate(node)

    def condition(self, node: ast.expr) -> Any:
        """The truth of an expression: a bool, or a traced one."""
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node.op, node.values, self.condition)
        value = self.evaluate(node)
        self.at(node)
        return objects.truth(value)

    def _evaluate(self, node: ast.expr) -> Any:
        """Leaves a container from outside as a `Reference`, in case only a part is wanted."""
        if not isinstance(node, _MAKERS):
            return self._compute(node)
        made = self.control.ownership.count()
        value = self._compute(node)
        if type(value) in (list, dict, set) and self.control.ownership.is_new(value, made):
            return self.session.growth.born(value, node)
        return value

    def _compute(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self._load(node)
            case ast.NamedExpr():
                if self.control.depth() != self._statement_depth:
                    self.at(node)
                    refuse(node)
                self.assign(node.target, self.evaluate(node.value))
                return self.frame.variables[node.target.id]
            case ast.ListComp() | ast.SetComp() | ast.DictComp():
                return self._consume(node, comprehensions.collector(node), self._unrolled)
            case ast.Attribute():
                owner = self._evaluate(node.value)
                self.at(node)
                return self._named(attributes.attribute(owner, self.attribute_name(node)), node)
            case ast.Subscript():
                owner, index = self._evaluate(node.value), self.evaluate(node.slice)
                self.at(node)
                return self._named(objects.item(owner, index), node)
            case ast.Slice():
                return slice(*map(self.optional, (node.lower, node.upper, node.step)))
            case ast.Call():
                return self._named(self._call(node), node)
            case ast.Lambda():
                return self.define(node)
            case ast.JoinedStr():
                return "".join(self.format(part) for part in node.values)
            case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.Compare() | ast.IfExp():
                return self._named(self._operation(node), node)
        return self.control.ownership.made_if_mutable(self._container(node))

    def _named(self, value: Any, node: ast.expr) -> Any:
        width = (node.end_col_offset or 0) - node.col_offset
        if isinstance(value, Traced) and node.end_lineno == node.lineno and width <= _LONGEST_NAME:
            return self.name(value, text_of(node))
        return value

    def _load(self, node: ast.Name) -> Any:
        name = node.id
        frame: Frame | None = self.frame
        while frame and name not in frame.names:
            frame = frame.parent
        value = frame.variables.get(name, MISSING) if frame else self._load_outside(name)
        if isinstance(value, MaybeBound):
            self.at(node)
            message = [f"{name} is read before it is assigned"]
            self.control.check(value.is_bound, ErrorKind.ValueError, message)
            return value.value
        if value is MISSING:
            self.at(node)
            if frame:
                raise UnboundLocalError(f"{name} is read before it is assigned")
            raise NameError(f"name {name!r} is not defined")
        return value

    def _load_outside(self, name: str) -> Any:
        function, outside = self.frame.function, self.session.outside
        if self._is_ours and name in function.__code__.co_freevars:
            position = function.__code__.co_freevars.index(name)
            return (function.__closure__ or ())[position].cell_contents
        if self._is_ours:
            return function.__globals__.get(name, getattr(builtins, name, MISSING))
        if name in function.__code__.co_freevars:
            return outside.cell(function, name)
        value = outside.variable(function.__globals__, name)
        if value is not MISSING:
            return value
        value = getattr(builtins, name, MISSING)
        is_fixed = name in ("NotImplemented", "Ellipsis") or (callable(value) and is_library(value))
        return value if is_fixed else outside.attribute(builtins, name)

    def _call(self, node: ast.Call) -> Any:
        callee = self.evaluate(node.func)
        if callee is print and not any(isinstance(arg, ast.Starred) for arg in node.args):
            return self._call_with(
                callee, [printing.argument(arg, self.evaluate) for arg in node.args], node
            )
        first = node.args[0] if node.args else None
        if isinstance(first, ast.GeneratorExp) and (use := comprehensions.consumer(callee, node)):
            return self._consume(first, use, functools.partial(self._call_lazily, callee, node))
        return self._call_with(callee, self._items(node.args), node)

    def _call_lazily(self, callee: Any, call: ast.Call, node: Comprehension, items: Any) -> Any:
        return self._call_with(
            callee, [self._unrolled(node, items), *self._items(call.args[1:])], call
        )

    def _consume(
        self, node: Comprehension, use: Use, unroll: Callable[[Comprehension, Any], Any]
    ) -> Any:
        """Unrolls a comprehension, or else compiles the loops that it stands for."""
        items = self.evaluate(node.generators[0].iter)
        growth, length = self.session.growth, iteration.constant_length(items)
        if not iteration.has_run_time_length(items) and growth.should_unroll(node, length):
            roll_back, place = self.control.checkpoint(), self.control.place
            rewind = iteration.checkpoint(items)
            try:
                with growth.unrolling(node, length):
                    return unroll(node, items)
            except NeedsConstantError:
                if rewind is None:
                    raise
                roll_back()
                rewind()
                self.control.set_place(place)
        with self.control.within(node):
            found = self.define(comprehensions.as_function(node, use.template))(items)
        return (
            self._call_with(use.then, [found, *self._items(use.call.args[1:])], use.call)
            if use.call
            else found
        )

    def _call_with(self, callee: Any, args: list[Any], node: ast.Call) -> Any:
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs = dict(
                **kwargs, **({keyword.arg: value} if keyword.arg else self._mapping(value))
            )
        self.at(node)
        if callee is super:
            return super(*args or self._class_and_self(node))
        with self.control.within(node):
            return calls.call(callee, *args, **kwargs)

    def _class_and_self(self, call: ast.Call) -> list[Any]:
        """What `super()` stands for."""
        names = ("__class__", self.frame.function.__code__.co_varnames[0])
        return [self.evaluate(ast.copy_location(ast.Name(name), call)) for name in names]

    def format(self, part: ast.expr) -> str:
        """One part of an f-string."""
        if not isinstance(part, ast.FormattedValue):
            return str(self.evaluate(part))
        value = self.evaluate(part.value)
        conversion = "" if part.conversion < 0 else f"!{chr(part.conversion)}"
        template, specification = f"{{{conversion}:{{}}}}", self.optional(part.format_spec) or ""
        return str(data.run(template.format, value, specification))

    def _operation(self, node: ast.expr) -> Any:
        match node:
            case ast.BinOp():
                operands = [self.evaluate(node.left), self.evaluate(node.right)]
            case ast.UnaryOp(op=ast.Not()):
                return objects.negate(self.condition(node.operand))
            case ast.UnaryOp():
                operands = [self.evaluate(node.operand)]
            case ast.BoolOp():
                return self._short_circuit(node.op, node.values, self.evaluate)
            case ast.Compare():
                return self._compare(self.evaluate(node.left), node.ops, node.comparators)
            case ast.IfExp():
                yes, no = (functools.partial(self.evaluate, n) for n in (node.body, node.orelse))
                return self.control.choose(self.condition(node.test), yes, no)
            case _:
                refuse(node)
        self.at(node)
        return objects.operate(OPERATORS[type(node.op)], *operands)

    def _short_circuit(
        self, op: ast.boolop, operands: list[ast.expr], evaluate: Callable[[ast.expr], Any]
    ) -> Any:
        first = evaluate(operands[0])
        if len(operands) == 1:
            return first
        rest = functools.partial(self._short_circuit, op, operands[1:], evaluate)
        sides = (rest, lambda: first) if isinstance(op, ast.And) else (lambda: first, rest)
        return self.control.choose(objects.truth(first), *sides)

    def _compare(self, left: Any, ops: list[ast.cmpop], operands: list[ast.expr]) -> Any:
        right, op = self.evaluate(operands[0]), ops[0]
        self.at(operands[0])
        if isinstance(op, ast.Is | ast.IsNot):
            same = objects.identical(left, right)
            result = same if isinstance(op, ast.Is) else objects.negate(same)
        elif isinstance(op, ast.In | ast.NotIn):
            found = objects.contains(right, left)
            result = found if isinstance(op, ast.In) else objects.negate(found)
        else:
            result = objects.operate(OPERATORS[type(op)], left, right)
        if len(ops) == 1:
            return result
        rest = functools.partial(self._compare, right, ops[1:], operands[1:])
        return self.control.choose(objects.truth(result), rest, lambda: result)

    def _items(self, nodes: list[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items.extend(objects.iterate(self.evaluate(node.value)))
            else:
                items.append(self.evaluate(node))
        return items

    @staticmethod
    def _mapping(obj: Any) -> dict[Any, Any]:
        return {**data.contents(obj)}

    def _container(self, node: ast.expr) -> Any:
        match node:
            case ast.Tuple():
                return tuple(self._items(node.elts))
            case ast.List():
                return self._items(node.elts)
            case ast.Set():
                keys = self._items(node.elts)
                if is_unknown(keys):
                    return self.session.call(tables.as_set, tuple(keys))
                return set(map(data.as_key, keys))
            case ast.Dict():
                pairs: list[tuple[Any, Any]] = []
                for key, value in zip(node.keys, node.values, strict=True):
                    if key:
                        pairs.append((self.evaluate(key), self.evaluate(value)))
                    else:
                        pairs += self._mapping(self.evaluate(value)).items()
                if is_unknown([key for key, _ in pairs]):
                    return self.session.call(tables.as_dict, tuple(pairs))
                return {data.as_key(key): value for key, value in pairs}
            case ast.GeneratorExp():
                return self._unrolled(node, self.evaluate(node.generators[0].iter))
        self.at(node)
        refuse(node)

    def _unrolled(self, node: Comprehension, first: Any) -> Any:
        scopes, made = self._comprehension(node.generators, first), self.control.ownership.made
        element = node.value if isinstance(node, ast.DictComp) else node.elt

        def item(scope: Expressions) -> Any:
            return self.session.growth.unrolled(node, element, scope.evaluate(element))

        if isinstance(node, ast.DictComp):
            return made({data.as_key(scope.evaluate(node.key)): item(scope) for scope in scopes})
        items = (item(scope) for scope in scopes)
        if isinstance(node, ast.GeneratorExp):
            return made(self._keeping_place(items))
        return made(list(items) if isinstance(node, ast.ListComp) else set(map(data.as_key, items)))

    def _keeping_place(self, items: Iterator[Any]) -> Iterator[Any]:
        """Errors after an item is taken belong to the line that took it."""
        control = self.control
        while True:
            place, line, is_composing = control.place, control.line, control.is_composing
            item = next(items, MISSING)
            control.set_place(place)
            control.line, control.is_composing = line, is_composing
            if item is MISSING:
                return
            yield item

    def _comprehension(
        self, clauses: list[ast.comprehension], items: Any
    ) -> Iterator["Expressions"]:
        """Yields its scope for each element. `items` is its first iterable."""
        names = assigned_in(*(clause.target for clause in clauses))
        scope = type(self)(Frame(self.frame.function, names, self.frame))
        first = objects.iterate(items)

        def unroll(position: int) -> Iterator[Expressions]:
            clause = clauses[position]
            for item in objects.iterate(scope.evaluate(clause.iter)) if position else first:
                scope.assign(clause.target, item)
                if all(scope.condition(test) for test in clause.ifs):
                    yield from unroll(position + 1) if position + 1 < len(clauses) else [scope]

        return unroll(0)

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name():
                self.frame.variables[target.id] = self.name(value, target.id)
            case ast.Subscript():
                owner, index = self.evaluate(target.value), self.evaluate(target.slice)
                self.at(target)
                objects.set_item(owner, index, value)
            case ast.Attribute():
                attributes.set_attribute(
                    self.evaluate(target.value), self.attribute_name(target), value
                )
            case ast.Tuple() | ast.List():
                for part, item in zip(target.elts, self._unpack(target.elts, value), strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item)
            case _:
                refuse(target)

    def _unpack(self, targets: list[ast.expr], value: Any) -> list[Any]:
        count = len(targets)
        star = next((i for i, part in enumerate(targets) if isinstance(part, ast.Starred)), None)
        if star is None and isinstance(value, Traced) and isinstance(value.length(), Traced):
            length = value.length()
            message = [f"cannot unpack {value.label}, of length ", length.value, f", into {count}"]
            self.control.check(length == count, ErrorKind.ValueError, message)
            return [value[i] for i in range(count)]
        items = list(objects.iterate(value))
        if star is not None and len(items) >= count - 1:
            end = len(items) - (count - 1 - star)
            items[star:end] = [self.control.ownership.made(items[star:end])]
        if len(items) != count:
            raise ValueError(f"cannot unpack {len(items)} values into {count} targets")
        return items
