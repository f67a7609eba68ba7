"""Executes statements, and inlines the functions that they call."""

import ast
import functools
import importlib
import inspect
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from tilestitch import _core
from tilestitch._core import CompileError, ErrorKind, Value
from tilestitch._front import (
    attributes,
    calls,
    comprehensions,
    handlers,
    iteration,
    numba_names,
    objects,
    traced,
)
from tilestitch._front.control import Meeting, PathEnded
from tilestitch._front.expressions import OPERATORS, Expressions, Frame, refuse, text_of
from tilestitch._front.liveness import Liveness, locals_of
from tilestitch._front.merge import Variables
from tilestitch._front.session import MAX_CALL_DEPTH, MAX_UNROLL, NeedsConstantError, current
from tilestitch._front.source import Definition, definition_of
from tilestitch._front.table import is_composed
from tilestitch._front.traced import (
    Number,
    Rows,
    RunTimeRange,
    RunTimeRows,
    Traced,
    named,
    values_of,
)

RESULT = "the result"
Loop = ast.For | ast.While
_LONGEST_UNROLLED_ROWS = 32

_liveness_of = functools.lru_cache(maxsize=1024)(Liveness)
_locals_of = functools.lru_cache(maxsize=1024)(locals_of)
_calls = ContextVar[tuple[Definition, ...]]("calls", default=())


class Inlined:
    """A function whose body is compiled in place of each call."""

    def __init__(
        self,
        node: Definition,
        function: FunctionType,
        parent: Frame | None,
        defaults: tuple[Iterable[Any], dict[str, Any]],
    ) -> None:
        self._node = current().growth.definition_for(node)
        self._function = function
        self._parent = parent
        self._signature = _signature(node.args, list(defaults[0]), defaults[1])
        self._name = getattr(node, "name", "<lambda>")

    @classmethod
    def from_outside(cls, function: FunctionType, *, bound: bool = False) -> "Inlined":
        """`bound` says that every parameter will be given, so that no default is read."""
        outside = current().outside

        def read(name: str) -> Any:
            given = getattr(function, name)
            if is_composed(function):
                return given
            return not bound and given and outside.resolve(outside.attribute(function, name))

        if not is_composed(function):
            outside.code(function)
        defaults = (read("__defaults__") or (), read("__kwdefaults__") or {})
        return cls(definition_of(function), function, None, defaults)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if len(_calls.get()) == MAX_CALL_DEPTH:
            current().growth.loop_instead_of_recursing(_calls.get())
            raise CompileError(
                f"calls of {self._name} are nested more than {MAX_CALL_DEPTH} deep. A function may "
                "call itself by name at run time, but not through another; merge the two."
            )
        control = current().control
        caller, depth = control.place, _calls.set((*_calls.get(), self._node))
        line, is_composing = control.line, control.is_composing
        outer_caller = control.set_caller(caller)
        try:
            result = control.scope(lambda end: self.run(end, args, kwargs), is_value=True)[RESULT]
        except (CompileError, TypeError, ValueError, IndexError) as error:
            note = f"in {self._name}, called at {caller}"
            is_users = not is_composed(self._function) and control.place != caller
            if is_users and note not in getattr(error, "__notes__", ()):
                error.add_note(note)
            raise
        finally:
            _calls.reset(depth)
            control.set_caller(outer_caller)
        control.set_place(caller)
        control.line, control.is_composing = line, is_composing
        return result

    def run(self, end: Meeting, args: Iterable[Any], kwargs: dict[str, Any]) -> Variables:
        """Executes the body. Each `return` leaves to `end`."""
        resolve = current().outside.resolve
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._name}(): {error}") from None
        bound.apply_defaults()
        if rest := self._node.args.vararg:
            bound.arguments[rest.arg] = tuple(map(resolve, bound.arguments[rest.arg]))
        frame = Frame(self._function, _locals_of(self._node), self._parent)
        is_lambda = isinstance(self._node, ast.Lambda)
        body = Statements(frame, None if is_lambda else _liveness_of(self._node), end)
        for name, value in bound.arguments.items():
            frame.variables[name] = body.control.ownership.made_if_mutable(body.name(value, name))
        if isinstance(self._node, ast.Lambda):
            return {RESULT: body.evaluate(self._node.body)}
        body.execute(self._node.body)
        return {RESULT: None}


def _signature(
    node: ast.arguments, defaults: list[Any], keyword_defaults: dict[str, Any]
) -> inspect.Signature:
    kinds = inspect.Parameter
    positional = [argument.arg for argument in (*node.posonlyargs, *node.args)]
    given = dict(zip(reversed(positional), reversed(defaults), strict=False)) | keyword_defaults
    groups = (
        (node.posonlyargs, kinds.POSITIONAL_ONLY),
        (node.args, kinds.POSITIONAL_OR_KEYWORD),
        ([node.vararg] if node.vararg else [], kinds.VAR_POSITIONAL),
        (node.kwonlyargs, kinds.KEYWORD_ONLY),
        ([node.kwarg] if node.kwarg else [], kinds.VAR_KEYWORD),
    )
    return inspect.Signature(
        [
            inspect.Parameter(argument.arg, kind, default=given.get(argument.arg, kinds.empty))
            for arguments, kind in groups
            for argument in arguments
        ]
    )


class Statements(Expressions):
    def __init__(
        self, frame: Frame, liveness: Liveness | None = None, end: Meeting | None = None
    ) -> None:
        super().__init__(frame)
        self._liveness: Any = liveness
        self._end: Any = end
        self._caught: Exception | None = None
        # For each open loop: its statement, and where `break` and `continue` go.
        self._loops: list[tuple[Loop, Meeting, Meeting]] = []

    def define(self, node: Definition) -> Any:
        given = node.args
        keyword_defaults = {
            argument.arg: self.evaluate(default)
            for argument, default in zip(given.kwonlyargs, given.kw_defaults, strict=True)
            if default
        }
        defaults = [self.evaluate(default) for default in given.defaults]
        return Inlined(node, self.frame.function, self.frame, (defaults, keyword_defaults))

    def execute(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.at(statement)
            self._statement_depth = self.control.depth()
            getattr(self, f"_{type(statement).__name__.lower()}", refuse)(statement)

    # Simple statements.

    def _pass(self, node: ast.Pass) -> None:
        pass

    def _expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _annassign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value))

    def _augassign(self, node: ast.AugAssign) -> None:
        target, resolve = node.target, self.session.outside.resolve
        store: Callable[[Any], None] = functools.partial(self.assign, target)
        must_store = False
        if isinstance(target, ast.Subscript):
            owner, index = self.evaluate(target.value), self.evaluate(target.slice)
            index = objects.as_index(index) if isinstance(owner, Traced) else index
            old = named(resolve(objects.item(owner, index)), text_of(target))
            store = functools.partial(objects.set_item, owner, index)
            is_copy = isinstance(owner, Traced) and not traced.is_basic_index(index)
            must_store = is_copy or bool(attributes.user_method(owner, "__setitem__"))
        elif isinstance(target, ast.Attribute):
            owner = self.evaluate(target.value)
            old = resolve(attributes.attribute(owner, self.attribute_name(target)))
            store = functools.partial(attributes.set_attribute, owner, self.attribute_name(target))
            must_store = bool(attributes.setter_of(owner, self.attribute_name(target)))
        else:
            old = self.evaluate(target)
        operand = self.evaluate(node.value)
        self.at(node)
        new = objects.operate_in_place(OPERATORS[type(node.op)], old, operand)
        if new is not old or must_store:
            store(new)

    def _delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.frame.variables.pop(target.id, None)
            elif isinstance(target, ast.Subscript):
                objects.delete_item(self.evaluate(target.value), self.evaluate(target.slice))
            else:
                refuse(node)

    def _functiondef(self, node: ast.FunctionDef) -> None:
        function = self.define(node)
        for decorator in reversed(node.decorator_list):
            function = calls.call(self.evaluate(decorator), function)
        self.frame.variables[node.name] = function

    def _import(self, node: ast.Import) -> None:
        for alias in node.names:
            module = importlib.import_module(alias.name)
            package = alias.name.partition(".")[0]
            bound = module if alias.asname else importlib.import_module(package)
            self.frame.variables[alias.asname or package] = bound

    def _importfrom(self, node: ast.ImportFrom) -> None:
        package = self.frame.function.__globals__.get("__package__")
        module = importlib.import_module("." * node.level + (node.module or ""), package)
        for alias in node.names:
            found = self.session.outside.resolve(attributes.attribute(module, alias.name))
            self.frame.variables[alias.asname or alias.name] = found

    def _with(self, node: ast.With) -> None:
        for item in node.items:
            manager = item.context_expr
            used = self.evaluate(manager.func if isinstance(manager, ast.Call) else manager)
            if used is not np.errstate and not numba_names.is_object_mode(used):
                refuse(node)
        self.execute(node.body)  # There are no floating-point warnings, and there is one mode.

    def _return(self, node: ast.Return) -> NoReturn:
        self.control.leave(self._end, {RESULT: self.optional(node.value)})

    # Errors.

    def _assert(self, node: ast.Assert) -> None:
        if not __debug__:
            return
        holds = self.condition(node.test)
        message = node.msg or ast.Constant(f"assert {text_of(node.test)}")
        if isinstance(holds, Traced) and isinstance(message, ast.Constant):
            self.control.check(holds, ErrorKind.AssertionError, [str(message.value)])
        else:
            self.control.choose(holds, lambda: None, lambda: self._fail(AssertionError, [message]))

    def _try(self, node: ast.Try) -> None:
        kinds = [self.evaluate(h.type) if h.type else Exception for h in node.handlers]
        handlers.check_supported(node, kinds)
        pairs = list(zip(node.handlers, kinds, strict=True))
        swallowed = tuple(kind for handler, kind in pairs if not handlers.raises_again(handler))
        for statement in node.body:
            if error := handlers.attempt(
                functools.partial(self.execute, [statement]), tuple(kinds), swallowed
            ):
                handler = next(handler for handler, kind in pairs if isinstance(error, kind))
                if handler.name:
                    self.frame.variables[handler.name] = error
                self._caught = error
                return self.execute(handler.body)
        return self.execute(node.orelse)

    def _raise(self, node: ast.Raise) -> NoReturn:
        if node.exc is None and self._caught:
            raise self._caught
        if isinstance(node.exc, ast.Call):
            self._fail(self.evaluate(node.exc.func), node.exc.args)
        self._fail(self.optional(node.exc), [])

    def _fail(self, kind: Any, arguments: list[ast.expr]) -> NoReturn:
        place = self.control.place
        message = [piece for argument in arguments for piece in self._message(argument)]
        self.control.set_place(place)
        self.control.fail(kind, message)

    def _message(self, node: ast.expr) -> list[str | Value]:
        """Run-time integers in an f-string are printed; other run-time values keep their text."""
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        pieces: list[str | Value] = []
        for part in parts:
            inner = part.value if isinstance(part, ast.FormattedValue) else part
            value = self.evaluate(inner)
            if traced.contains_traced(value):
                pieces += _printed(value) or [f"{{{text_of(inner)}}}"]
            else:
                pieces.append(self.format(part))
        return pieces

    # Branches and loops.

    def _capture(self, names: list[str]) -> Variables:
        variables = self.frame.variables
        resolve = self.session.outside.resolve
        return {name: resolve(variables[name]) for name in names if name in variables}

    def _resume(self, node: ast.stmt, merged: Variables) -> None:
        """Keeps, of all that the statement assigns, only what has been merged."""
        for name in self._liveness[node].assigned:
            self.frame.variables.pop(name, None)
        self.frame.variables.update(merged)

    def _if(self, node: ast.If) -> None:
        condition = self.condition(node.test)
        if not isinstance(condition, Traced):
            self.execute(node.body if condition else node.orelse)
            return
        before = dict(self.frame.variables)

        def side(statements: list[ast.stmt]) -> Variables:
            self._resume(node, before)
            self.execute(statements)
            return self._capture(self._liveness[node].after)

        self.at(node)
        merged = self.control.branch(condition, lambda: side(node.body), lambda: side(node.orelse))
        self._resume(node, merged)

    def _break(self, node: ast.Break) -> NoReturn:
        loop, end, _ = self._loops[-1]
        self.control.leave(end, self._capture(self._liveness[loop].after))

    def _continue(self, node: ast.Continue) -> NoReturn:
        loop, _, following = self._loops[-1]
        self.control.leave(following, self._capture(self._liveness[loop].each_iteration))

    def _iteration(self, node: Loop, end: Meeting) -> None:
        def body(following: Meeting) -> Variables:
            self._loops.append((node, end, following))
            try:
                self.execute(node.body)
            finally:
                self._loops.pop()
            return self._capture(self._liveness[node].each_iteration)

        self.at(node)
        self._resume(node, self.control.scope(body))

    def _finish(self, node: Loop, end: Meeting) -> NoReturn:
        """Ends a loop that no `break` has ended."""
        self.execute(node.orelse)
        self.control.leave(end, self._capture(self._liveness[node].after))

    def _real_loop(
        self, node: Loop, end: Meeting, bounds: _core.Range | None, begin: Callable[[Any], None]
    ) -> None:
        """`begin(index)` starts each iteration."""
        carried = self._liveness[node].each_iteration

        def body(head: Variables, index: Any) -> Variables:
            self._resume(node, head)
            begin(index)
            self._iteration(node, end)
            return self._capture(carried)

        self.at(node)
        self._resume(node, self.control.loop(bounds, self._capture(carried), body))

    def _for(self, node: ast.For) -> None:
        items = self.evaluate(node.iter)

        def run(end: Meeting) -> NoReturn:
            if isinstance(items, RunTimeRange):
                self._count(node, end, items, lambda index: index)
            elif iteration.has_run_time_length(items):
                self._loop_over_rows(node, end, iteration.rows_of(items))
            elif not self._try_real_loop(node, end, items):
                self._unroll(node, end, items)
            self._finish(node, end)

        self.at(node)
        self._resume(node, self.control.scope(run))

    def _unroll(self, node: ast.For, end: Meeting, items: Any) -> None:
        for position, item in enumerate(objects.iterate(items)):
            self.assign(node.target, item)
            with self.control.within(position):
                self._iteration(node, end)

    def _try_real_loop(self, node: ast.For, end: Meeting, items: Any) -> bool:
        """Of a constant length. False if the items are to be unrolled instead."""
        excused: type[Exception] = NeedsConstantError
        if isinstance(items, Traced):
            span, item = range(items.length()), items.__getitem__
        elif isinstance(items, range):
            span, item = items, lambda index: index
        elif (
            isinstance(items, Rows)
            and len(items.left) > _LONGEST_UNROLLED_ROWS
            and comprehensions.is_fresh(node.iter)
        ):
            span, item, excused = items.left, items.row, CompileError
        else:
            return False
        can_unroll = len(span[: MAX_UNROLL + 1]) <= MAX_UNROLL
        roll_back, before = self.control.checkpoint(), dict(self.frame.variables)
        try:
            with self.session.growth.in_loop_of(span):
                self._count(node, end, span, item)
        except excused:
            if not can_unroll:
                raise
            roll_back()
            self._resume(node, before)
            self.at(node)
            return False
        return True

    def _loop_over_rows(self, node: ast.For, end: Meeting, rows: RunTimeRows) -> None:
        def begin(index: Any) -> None:
            if rows.may_change:
                before = dict(self.frame.variables)
                self.control.choose(
                    index < rows.count(), lambda: None, lambda: self._finish(node, end)
                )
                self._resume(node, before)
            self.assign(node.target, rows.row(index))

        stop = _core.RESERVED_BYTES if rows.may_change else rows.count()
        self._real_loop(node, end, _core.Range(*values_of([0, stop, 1])), begin)
        if rows.may_change:
            self.control.fail(MemoryError, ["a list has no end"])

    def _count(
        self, node: ast.For, end: Meeting, span: range | RunTimeRange, item: Callable[[Any], Any]
    ) -> None:
        if isinstance(span, RunTimeRange) or span:
            bounds = _core.Range(*values_of([span.start, span.stop, span.step]))
            self._real_loop(node, end, bounds, lambda i: self.assign(node.target, item(i)))

    def _while(self, node: ast.While) -> None:
        def run(end: Meeting) -> NoReturn:
            if self._only_counts(node):
                self._unroll_while(node, end)
            roll_back, before = self.control.checkpoint(), dict(self.frame.variables)
            try:
                self._real_loop(node, end, None, lambda _: self._test(node, end))
            except NeedsConstantError as error:
                # Such as `while k < len(layers)`, which can still be unrolled.
                place = self.control.place
                if not isinstance(node.test, ast.Constant):
                    roll_back()
                    self._resume(node, before)
                    self._unroll_while(node, end)
                self.control.set_place(place)
                raise error
            raise PathEnded

        self._resume(node, self.control.scope(run))

    def _test(self, node: ast.While, end: Meeting) -> None:
        self._statement_depth = self.control.depth()
        condition, before = self.condition(node.test), dict(self.frame.variables)
        self.control.choose(condition, lambda: None, lambda: self._finish(node, end))
        self._resume(node, before)

    def _only_counts(self, node: ast.While) -> bool:
        """Whether the loop does nothing but arithmetic on Python's numbers."""
        return all(
            isinstance(self.frame.variables.get(part.id), Number)
            if isinstance(part, ast.Name)
            else not isinstance(part, ast.Call | ast.Attribute | ast.Subscript)
            for part in ast.walk(node)
        )

    def _unroll_while(self, node: ast.While, end: Meeting) -> None:
        """Returns only if the loop has not ended on constants."""
        for position in range(MAX_UNROLL):
            self._statement_depth = self.control.depth()
            roll_back, before = self.control.checkpoint(), dict(self.frame.variables)
            condition = self.condition(node.test)
            if isinstance(condition, Traced):
                roll_back()  # The real loop will evaluate it again.
                self._resume(node, before)
                return
            if not condition:
                self._finish(node, end)
            with self.control.within(position):
                self._iteration(node, end)


def _printed(value: Any) -> list[str | Value] | None:
    """An integer or a tuple of them, such as a shape, as the pieces of a message."""
    numbers = value if isinstance(value, tuple) else (value,)
    if not all(isinstance(number, Traced | int) for number in numbers):
        return None
    values = values_of(numbers)
    if any(number.ndim or number.dtype.kind not in "iu" for number in values):
        return None
    pieces = [piece for number in values for piece in (number, ", ")][:-1]
    return ["(", *pieces, ")" if len(values) > 1 else ",)"] if numbers is value else pieces
