"""Reads arguments, globals and closures, and leaves a guard for every read.

An object from outside reaches the function in one of four forms:

- An array, or a number among the arguments, is a parameter of the program.
- Any other number, a string or the like is itself, guarded by its value.
- A container is a `Reference`, and then a copy whose parts have these forms in turn.
- Anything else is itself, and opaque: all that the function learns of it comes from another read
  here. An instance is guarded by its type, so that one compilation serves all that are alike and
  keeps none alive. Whatever depends on which one it is must `pin` it.
"""

import enum
import functools
import numbers
import types
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilestitch import _core, _interop
from tilestitch._core import Access, CompileError, Kind, Test
from tilestitch._front import tree
from tilestitch._front.control import Control
from tilestitch._front.groups import TracedGroup
from tilestitch._front.libraries import is_generated, is_library
from tilestitch._front.parameters import Path, Specialisation
from tilestitch._front.traced import Number, Traced
from tilestitch._packed import Packed
from tilestitch._ranks.group import Group

MISSING = object()

# Equal objects of these types are interchangeable.
_VALUES = (
    Number
    | numbers.Number
    | str
    | bytes
    | range
    | slice
    | frozenset  # type: ignore[type-arg]
    | np.dtype
    | types.BuiltinMethodType
    | types.MethodWrapperType
)
# Special names that have no part in arithmetic.
_INERT = {"__module__", "__doc__", "__dict__", "__weakref__", "__slots__", "__annotations__"}
_INERT |= {"__firstlineno__", "__static_attributes__", "__new__", "__init__", "__repr__", "__str__"}


@dataclass(frozen=True)
class Read:
    """Where an object is found."""

    parent: int
    access: Access
    key: Any
    name: str
    path: Path
    in_argument: bool = False


@dataclass(frozen=True)
class Reference:
    """A container that has not been looked into yet, so that only the parts used are guarded."""

    container: Any
    number: int
    read: Read


def is_collection(obj: object) -> bool:
    """Whether it is a mapping, sequence or set of any class, such as a deque or `os.environ`."""
    return isinstance(obj, Mapping | Sequence | Set)


def is_bound_builtin(obj: object) -> bool:
    """Whether it is a method that is written in C, such as `settings.get`."""
    return isinstance(obj, types.BuiltinMethodType | types.MethodWrapperType) and not isinstance(
        obj.__self__, types.ModuleType | None
    )


def class_member(kind: type, name: str) -> Any:
    """What the class or a base holds under that name, or MISSING. It leaves no guard."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


def _is_instance(obj: object) -> bool:
    """Whether it matters only for its attributes and items."""
    if isinstance(obj, type | types.ModuleType | enum.Enum):
        return False
    holders = (types.SimpleNamespace, types.MethodType, types.CellType, functools.partial)
    generators = (np.random.Generator, np.random.RandomState)
    is_bound_jitted = type(obj).__module__ == "tilestitch._jit" and hasattr(obj, "__self__")
    return (
        isinstance(obj, holders + generators)
        or is_bound_jitted
        or is_collection(obj)
        or not is_library(type(obj))
    )


def _is_closure(read: Read, obj: object) -> bool:
    """Whether it is a function that may be made again and again, as for each instance."""
    return (
        isinstance(obj, types.FunctionType)
        and read.access is not Access.Declared
        and "<" in obj.__qualname__
        and not is_library(obj)
        and not is_generated(obj)
    )


def _is_only_a_number(obj: object) -> bool:
    """False for one whose class has operators that a run-time scalar would lose."""
    own = (name for base in type(obj).__mro__ if not is_library(base) for name in vars(base))
    return (
        isinstance(obj, Number)
        and not isinstance(obj, bool | str | enum.Enum)
        and all(name in _INERT or not name.startswith("__") for name in own)
    )


class Outside:
    def __init__(self, flow: _core.Flow, control: Control, specialisation: Specialisation) -> None:
        self.guards: list[_core.Guard] = []
        self.guard_names: list[str] = []
        self.guard_places: list[str] = []
        self.paths: set[Path] = set()
        self.conversion: _interop.Conversion | None = None
        self.has_tensors = False
        self.has_native_calls = False
        self.has_guesses = False
        """Whether some axis is dynamic only because its length has been seen to change."""
        self._flow = flow
        self._control = control
        self._ownership = control.ownership
        self._specialisation = specialisation
        self._arrays = _core.Arrays()
        self._parameters: list[_core.Value] = []
        self._found: dict[tuple[int, Access, object], Any] = {}
        self._expanded: dict[int, Any] = {}
        # By id: the opaque objects, and the copies of containers, with where each came from.
        self._objects: dict[int, Reference] = {}
        self._pinned: set[int] = set()
        self._groups: dict[Group, TracedGroup] = {}
        # The run-time scalars that are of a class of the user's.
        self._subclassed: dict[Path, object] = {}

    def argument(self, position: int, name: str, obj: object) -> Any:
        read = Read(0, Access.Item, position, name, (name,), in_argument=True)
        return self.resolve(self._take(read, obj))

    def held(self, obj: object, name: str) -> Any:
        """An object that cannot be replaced, such as the instance of a jitted bound method."""
        if obj is None or type(obj) in (bool, int, float, str):
            return obj
        key = (0, Access.Root, id(obj))
        if key not in self._found:
            self._found[key] = self._convert(Read(0, Access.Root, obj, name, ("", name)), obj)
        return self._found[key]

    def has_groups(self) -> bool:
        return bool(self._groups)

    def gpu(self) -> int | None:
        """That of the first array that has been read and is on one."""
        return self._arrays.gpu()

    def variable(self, namespace: dict[str, Any], name: str) -> Any:
        """A global, or MISSING."""
        read = Read(self._located(namespace).number, Access.Item, name, name, ("", name))
        return self._take(read, namespace.get(name, MISSING))

    def cell(self, function: types.FunctionType, name: str) -> Any:
        """A variable of an enclosing function, or MISSING."""
        position = function.__code__.co_freevars.index(name)
        cell = (function.__closure__ or ())[position]
        if self._may_be_another(function):
            self.child(self.attribute(function, "__closure__"), position, cell)
        read = Read(self._located(cell).number, Access.Attribute, "cell_contents", name, ("", name))
        try:
            contents = cell.cell_contents
        except ValueError:
            contents = MISSING
        return self._take(read, contents)

    def code(self, function: types.FunctionType) -> None:
        """Reloading a module in a notebook gives its old functions new code."""
        name = f"the code of {function.__name__}"
        if not self._may_be_another(function):
            self._take(Read(0, Access.Code, function, name, ()), function.__code__)
            return
        for part in ("__code__", "__globals__"):
            read = Read(self._located(function).number, Access.Attribute, part, name, ())
            if (read.parent, read.access, part) not in self._found:
                self._found[read.parent, read.access, part] = getattr(function, part)
                self._guard(read, Test.Is, getattr(function, part))

    def _may_be_another(self, obj: object) -> bool:
        return self.knows(obj) and self._objects[id(obj)].number not in self._pinned

    def attribute(self, obj: object, name: str) -> Any:
        """`getattr`, which is evaluated again at each call. MISSING if there is none."""
        owner = self._located(obj)
        path, in_argument = (*owner.read.path, name), owner.read.in_argument
        read = Read(
            owner.number, Access.Attribute, name, f"{owner.read.name}.{name}", path, in_argument
        )
        return self._take(read, getattr(owner.container, name, MISSING))

    def declared(self, kind: type, name: str) -> Any:
        """`class_member`, with a guard."""
        if is_library(kind):
            return class_member(kind, name)
        full_name, path = f"{kind.__name__}.{name}", ("", kind.__name__, name)
        read = Read(self._located(kind).number, Access.Declared, name, full_name, path)
        return self._take(read, class_member(kind, name))

    def keep_unshadowed(self, obj: object, name: str) -> None:
        """Guards that the instance has no attribute of its own to hide that of its class."""
        if own := self._own_attributes(obj):
            self.child(own, name, MISSING)

    def keep_attributes(self, copy: object) -> None:
        """Guards that the original of a dataclass has no more attributes than its copy."""
        if own := self._own_attributes(copy):
            self._guard(own.read, Test.Length, len(own.container))

    def _own_attributes(self, obj: object) -> Reference | None:
        owner = self._located(obj)
        if class_member(type(owner.container), "__dict__") is MISSING:
            return None
        read = Read(owner.number, Access.Attribute, "__dict__", owner.read.name, ())
        own = self._take(read, vars(owner.container))
        return own if isinstance(own, Reference) else self._located(own)

    def observe(self, obj: object, read: Callable[[Any], Any], spelling: str) -> Any:
        """`read(obj)`, which must be pure: it is evaluated again at each call, and compared."""
        owner = self._located(obj)
        name, path = owner.read.name + spelling, (*owner.read.path, spelling)
        return self._take(Read(owner.number, Access.Call, read, name, path), read(owner.container))

    def repeat(self, evaluate: Callable[[], Any], name: str) -> Any:
        """`evaluate()`, which must be pure: it is evaluated again at each call, and compared."""
        return self._take(Read(0, Access.Call, lambda _: evaluate(), name, ("", name)), evaluate())

    def hidden_number(self, obj: object, read: Callable[[Any], int] | None = None) -> Traced:
        """An int64 argument, such as an address: `obj`, or else `read(obj)` at each call."""
        self.has_native_calls = True
        if read is None:
            self._guard(Read(0, Access.Root, obj, "an address", ()), Test.Scalar, type(obj))
        else:
            owner = self._located(obj)
            self._guard(
                Read(owner.number, Access.Call, read, owner.read.name, ()), Test.Scalar, int
            )
        return Traced(self._flow.scalar("an address", np.dtype(np.int64), Kind.Scalar))

    def made_for_each_call(self, make: Callable[[], Any]) -> Any:
        example = make()
        read = Read(0, Access.Call, lambda _: make(), type(example).__name__, ())
        self._note(Reference(example, self._guard(read, Test.Type, type(example)), read))
        return example

    def hold(self, obj: object, manager_of: Callable[[Any], Any]) -> Any:
        """Each call runs inside the context `manager_of(obj)`. Gives that of this `obj`."""
        owner, manager = self._located(obj), manager_of(obj)
        read = Read(owner.number, Access.Call, manager_of, owner.read.name, ())
        self._objects.setdefault(
            id(manager), Reference(manager, self._guard(read, Test.Held, None), read)
        )
        return manager

    def look_at_class(self, value: Traced, name: str = "__class__") -> None:
        """A run-time scalar has lost its class, so one whose class matters must be constant."""
        paths = [path for path, number in self._subclassed.items() if hasattr(number, name)]
        if paths and not value.is_array:
            self._specialisation.hold_constant(paths)
            raise CompileError(f"the class of {value.label} is known only at run time")

    def knows(self, obj: object) -> bool:
        """Whether a guard has read the object, or the container that it is a copy of."""
        return id(obj) in self._objects

    def origin(self, obj: object) -> Reference | None:
        """Of the copy of a container."""
        known = self._objects.get(id(obj))
        return known if known and known.container is not obj else None

    def name_of(self, obj: object) -> str:
        return self._objects[id(obj)].read.name if self.knows(obj) else "it"

    def pin(self, obj: object) -> Any:
        """Guards an object by its identity. Gives it, or the original of a copy."""
        known = self._objects.get(id(obj))
        if known is None:
            return obj
        if isinstance(obj, types.MethodType):  # It is made anew at each read.
            for part in ("__func__", "__self__"):
                self.pin(self.resolve(self.attribute(obj, part)))
        elif known.number not in self._pinned and not is_bound_builtin(obj):
            self._pinned.add(known.number)
            root = Read(0, Access.Root, known.container, known.read.name, ())
            self._compare(known, self._guard(root, Test.Is, known.container), True)
        return known.container

    def identical(self, a: object, b: object) -> bool:
        """`a is b`, of two objects from outside, or their copies."""
        first, second = self._located(a), self._located(b)
        is_same = first.container is second.container
        if first.number != second.number and not {first.number, second.number} <= self._pinned:
            self._compare(first, second.number, is_same)
        return is_same

    def child(self, reference: Reference, key: Any, obj: object) -> Any:
        container, owner = reference.container, reference.read
        step = container._fields[key] if tree.is_named_tuple(container) else str(key)
        access = Access.Item if tree.has_items(container) else Access.Attribute
        name = tree.child_name(owner.name, container, key)
        # With no path, its axes are never dynamic.
        path = () if isinstance(container, Packed) else (*owner.path, step)
        read = Read(reference.number, access, key, name, path, owner.in_argument)
        return self._take(read, obj)

    def resolve(self, obj: object) -> Any:
        """For a `Reference`, a copy of its container that holds what the function should see."""
        if not isinstance(obj, Reference):
            return obj
        if obj.number not in self._expanded:
            children = tree.children(obj.container)
            if isinstance(obj.container, dict):
                self._guard(obj.read, Test.Keys, tuple(children))
            elif tree.has_items(obj.container):
                self._guard(obj.read, Test.Length, len(children))
            parts = [self.resolve(self.child(obj, key, part)) for key, part in children.items()]
            copy = tree.rebuilder(obj.container)(parts)
            self._expanded[obj.number] = self._copied(copy, obj)
        return self._expanded[obj.number]

    def constant_array(self, array: np.ndarray[Any, Any]) -> Traced:
        """An array that was computed while compiling. Each run has its own copy to change."""
        if not _core.is_supported(array.dtype):
            raise CompileError(f"arrays of dtype {array.dtype} are not supported")
        private, name = np.array(array, order="C"), f"constant{len(self._parameters)}"
        parameter = self._array(Read(0, Access.Root, private, name, ()), private)
        return Traced(_core.copy(parameter.value))

    def _guard(self, read: Read, test: Test, expected: object, **array: Any) -> int:
        """Gives the number of the object that the guard reads."""
        parameter, source = array.get("parameter", 0), array.get("source", _interop.NDARRAY)
        self.guards.append(
            _core.Guard(read.parent, read.access, read.key, test, expected, parameter, source)
        )
        self.guard_names.append(read.name)
        self.guard_places.append(self._control.place)
        return len(self.guards)

    def _compare(self, known: Reference, other: int, is_same: bool) -> None:
        read = Read(known.number, Access.Root, None, known.read.name, ())
        self._guard(read, Test.Same, is_same, parameter=other)

    def _located(self, obj: object) -> Reference:
        """Where an object came from. One that no guard has read is held by this compilation."""
        if isinstance(obj, Reference):
            return obj
        if id(obj) not in self._objects:
            is_named = isinstance(obj, type | types.ModuleType | types.FunctionType)
            name = getattr(obj if is_named else type(obj), "__name__", "")
            read = Read(0, Access.Root, obj, name, ("", name))
            # Its type is tested, since an object can be given another class.
            number = self._guard(read, Test.Type, type(obj))
            self._pinned.add(number)
            self._objects[id(obj)] = Reference(obj, number, read)
        return self._objects[id(obj)]

    def _copied(self, copy: Any, original: Reference) -> Any:
        if type(copy) is not tuple or copy:  # There is only one empty tuple.
            self._objects[id(copy)] = original
        return self._ownership.copied(copy)

    def _take(self, read: Read, obj: object) -> Any:
        key = (read.parent, read.access, read.key)
        if key not in self._found:
            self.paths.add(read.path)
            self._found[key] = self._convert(read, obj)
        return self._found[key]

    def _convert(self, read: Read, obj: Any) -> Any:
        if obj is MISSING:
            self._guard(read, Test.Is if read.access is Access.Call else Test.Absent, MISSING)
        elif _interop.is_array(obj):
            return self._array(read, obj)
        elif isinstance(obj, Group):
            number = self._guard(read, Test.Type, Group)
            argument = Read(number, Access.Attribute, "_argument", read.name, ())
            # The guards of arrays say which are the same, so `is` holds for groups too.
            traced = TracedGroup(self._array(argument, obj._argument).value)
            return self._groups.setdefault(obj, traced)
        elif tree.is_container(obj):
            return Reference(obj, self._guard(read, Test.Type, type(obj)), read)
        elif self._is_run_time_scalar(read, obj):
            return self._scalar(read, obj)
        elif type(obj) is set:
            number = self._guard(read, Test.Equals, set(obj))
            return self._copied(set(obj), Reference(obj, number, read))
        elif isinstance(obj, _VALUES):
            number = self._guard(read, Test.Equals, obj)
            if is_bound_builtin(obj) or not is_library(type(obj)):  # It has more than a value.
                self._note(Reference(obj, number, read))
        elif _is_instance(obj) or _is_closure(read, obj):
            self._note(Reference(obj, self._guard(read, Test.Type, type(obj)), read))
        else:
            number = self._guard(read, Test.Is, obj)
            self._pinned.add(number)
            self._note(Reference(obj, number, read))
        return obj

    def _note(self, found: Reference) -> None:
        """Reads of an opaque object start from the first place where it was found."""
        self._ownership.disown(found.container)
        found = replace(found, read=replace(found.read, in_argument=False))
        first = self._objects.setdefault(id(found.container), found)
        if first is not found and found.number not in self._pinned:
            self._compare(found, first.number, True)

    def _is_run_time_scalar(self, read: Read, obj: object) -> bool:
        return (
            read.in_argument
            and _is_only_a_number(obj)
            and not self._specialisation.is_static(read.path)
        )

    def _scalar(self, read: Read, obj: Number) -> Traced:
        weak = not isinstance(obj, np.generic)
        try:
            dtype = _core.literal(obj, weak).dtype
        except (OverflowError, TypeError) as error:
            raise type(error)(f"{read.name}: {error}") from None
        self._guard(read, Test.Scalar, type(obj))
        self._specialisation.scalars.add(read.path)
        if not is_library(type(obj)):
            self._subclassed[read.path] = obj
        return Traced(self._flow.scalar(read.name, dtype, Kind.Weak if weak else Kind.Scalar))

    def _array(self, read: Read, obj: Any) -> Traced:
        source = _interop.source_of(obj, read.name)
        description = self._arrays.add(obj, source)
        if description is None:
            raise TypeError(
                f"{read.name} has the dtype {getattr(obj, 'dtype', 'unknown')} and "
                f"{getattr(obj, 'ndim', 'some')} axes. Supported are bool, integers, float16, "
                "bfloat16, float32, float64, complex64 and complex128 in native byte order, with "
                "at most 16 axes."
            )
        parameter, dtype, lengths, layout = description
        if parameter == len(self._parameters):
            shape = self._specialisation.shape(read.path, lengths) if read.path else lengths
            self.has_guesses |= self._specialisation.is_guessed(read.path, len(lengths))
            self._parameters.append(self._flow.array(read.name, dtype, shape, layout))
        self._guard(read, Test.Array, type(obj), parameter=parameter, source=source)
        self.has_tensors |= _interop.is_tensor(obj)
        self.conversion = self.conversion or _interop.conversion_for(
            obj, is_argument=read.in_argument
        )
        return Traced(self._parameters[parameter].named(read.name))
