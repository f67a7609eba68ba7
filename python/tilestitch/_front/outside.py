"""Reads arguments, globals and closures, and leaves a guard for every read."""

import enum
import sys
import types
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilestitch import _core, _interop
from tilestitch._constant import is_streamed
from tilestitch._core import Access, CompileError, Kind, Test
from tilestitch._front import tree
from tilestitch._front.groups import TracedGroup
from tilestitch._front.ownership import Ownership
from tilestitch._front.parameters import Path, Specialisation
from tilestitch._front.traced import Number, Traced
from tilestitch._ranks.group import Group

MISSING = object()

# Equal objects of these types are interchangeable.
_VALUES = (
    Number
    | complex
    | str
    | bytes
    | range
    | slice
    | frozenset  # type: ignore[type-arg]
    | np.dtype
    | types.MethodType
    | types.BuiltinMethodType
)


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
    """A container that has not been looked into yet, so that only the parts used are guarded.

    An argument that is an instance, such as `self`, is one too. If only its attributes and methods
    are used, the compilation serves every instance that has the like.
    """

    container: Any
    number: int
    read: Read


def is_instance(obj: object) -> bool:
    """Whether it is of a plain class, with nothing behind its attributes but its `__dict__`."""
    lookup: object = type(obj).__getattribute__
    return (
        lookup is object.__getattribute__
        and hasattr(obj, "__dict__")
        and not isinstance(obj, enum.Enum | Group)
        and not tree.is_container(obj)
        and type(obj).__module__.partition(".")[0] not in sys.stdlib_module_names
    )


class Outside:
    def __init__(
        self, flow: _core.Flow, ownership: Ownership, specialisation: Specialisation
    ) -> None:
        self.guards: list[_core.Guard] = []
        self.guard_names: list[str] = []
        self.paths: set[Path] = set()
        self.conversion: _interop.Conversion | None = None
        self._flow = flow
        self._ownership = ownership
        self._specialisation = specialisation
        self._arrays = _core.Arrays()
        self._parameters: list[_core.Value] = []
        self._found: dict[tuple[int, Access, object], Any] = {}
        self._expanded: dict[int, Any] = {}
        self._objects: dict[int, tuple[int, Read]] = {}
        self._groups: dict[Group, TracedGroup] = {}

    def argument(self, position: int, name: str, obj: object) -> Any:
        read = Read(0, Access.Item, position, name, (name,), in_argument=True)
        if is_instance(obj) and not _interop.is_array(obj):
            self.paths.add(read.path)
            return Reference(
                obj, self._guard(read, Test.Type, type(obj)), replace(read, in_argument=False)
            )
        return self.resolve(self._take(read, obj))

    def gpu(self) -> int | None:
        """That of the first array that has been read and is on one."""
        return self._arrays.gpu()

    def variable(self, namespace: dict[str, Any], name: str) -> Any:
        """A global, or MISSING."""
        read = Read(self._number_of(namespace)[0], Access.Item, name, name, ("", name))
        return self._take(read, namespace.get(name, MISSING))

    def cell(self, cell: types.CellType, name: str) -> Any:
        """A variable of an enclosing function, or MISSING."""
        read = Read(self._number_of(cell)[0], Access.Attribute, "cell_contents", name, ("", name))
        try:
            contents = cell.cell_contents
        except ValueError:
            contents = MISSING
        return self._take(read, contents)

    def attribute(self, obj: object, name: str) -> Any:
        """Of an object that is guarded by its identity. MISSING if it has none."""
        number, owner = self._number_of(obj)
        read = Read(number, Access.Attribute, name, f"{owner.name}.{name}", (*owner.path, name))
        return self._take(read, getattr(obj, name, MISSING))

    def method(self, obj: object, name: str) -> types.MethodType:
        """A function of the class, for as long as the instance does not override it."""
        instance = obj.container if isinstance(obj, Reference) else obj
        if hasattr(instance, "__dict__") and not self._ownership.owns(instance):
            number, owner = (
                (obj.number, obj.read) if isinstance(obj, Reference) else self._number_of(obj)
            )
            own = Read(number, Access.Attribute, "__dict__", owner.name, ())
            self.child(self._take(own, vars(instance)), name, MISSING)
        return types.MethodType(self.attribute(type(instance), name), obj)

    def child(self, reference: Reference, key: Any, obj: object) -> Any:
        container, owner = reference.container, reference.read
        step = container._fields[key] if tree.is_named_tuple(container) else str(key)
        access = Access.Item if tree.has_items(container) else Access.Attribute
        name = tree.child_name(owner.name, container, key)
        read = Read(reference.number, access, key, name, (*owner.path, step), owner.in_argument)
        return self._take(read, obj)

    def resolve(self, obj: object) -> Any:
        """For a `Reference`, a copy of its container that holds what the function should see."""
        if not isinstance(obj, Reference):
            return obj
        if obj.number not in self._expanded and not tree.is_container(obj.container):
            self._expanded[obj.number] = self._convert(obj.read, obj.container)
        if obj.number not in self._expanded:
            children = tree.children(obj.container)
            if isinstance(obj.container, dict):
                self._guard(obj.read, Test.Keys, tuple(children))
            elif tree.has_items(obj.container):
                self._guard(obj.read, Test.Length, len(children))
            parts = [self.resolve(self.child(obj, key, part)) for key, part in children.items()]
            copy = tree.rebuilder(obj.container)(parts)
            self._expanded[obj.number] = self._ownership.copied(copy)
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
        return len(self.guards)

    def _number_of(self, obj: object) -> tuple[int, Read]:
        if id(obj) not in self._objects:
            name = getattr(obj, "__name__", type(obj).__name__)
            read = Read(0, Access.Root, obj, name, ("", name))
            self._objects[id(obj)] = (self._guard(read, Test.Is, obj), read)
        return self._objects[id(obj)]

    def _take(self, read: Read, obj: object) -> Any:
        key = (read.parent, read.access, read.key)
        if key not in self._found:
            self.paths.add(read.path)
            self._found[key] = self._convert(read, obj)
        return self._found[key]

    def _convert(self, read: Read, obj: Any) -> Any:
        if obj is MISSING:
            self._guard(read, Test.Absent, None)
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
        elif isinstance(obj, set):
            self._guard(read, Test.Equals, set(obj))
            return self._ownership.copied(set(obj))
        elif isinstance(obj, _VALUES) or isinstance(
            getattr(obj, "__func__", None), _core.Dispatcher
        ):
            self._guard(read, Test.Equals, obj)
        else:
            number = self._guard(read, Test.Is, obj)
            self._objects.setdefault(id(obj), (number, replace(read, in_argument=False)))
        return obj

    def _is_run_time_scalar(self, read: Read, obj: object) -> bool:
        is_number = isinstance(obj, Number) and not isinstance(obj, bool | str | enum.Enum)
        return read.in_argument and is_number and not self._specialisation.is_static(read.path)

    def _scalar(self, read: Read, obj: Number) -> Traced:
        weak = not isinstance(obj, np.generic)
        try:
            dtype = _core.literal(obj, weak).dtype
        except (OverflowError, TypeError) as error:
            raise type(error)(f"{read.name}: {error}") from None
        self._guard(read, Test.Scalar, type(obj))
        return Traced(self._flow.scalar(read.name, dtype, Kind.Weak if weak else Kind.Scalar))

    def _array(self, read: Read, obj: Any) -> Traced:
        source = _interop.source_of(obj, read.name)
        description = self._arrays.add(obj, source)
        if description is None:
            raise TypeError(
                f"{read.name} has the dtype {getattr(obj, 'dtype', 'unknown')} and "
                f"{getattr(obj, 'ndim', 'some')} axes. Supported are bool, integers, float16, "
                "bfloat16, float32 and float64 in native byte order, with at most 16 axes."
            )
        parameter, dtype, lengths, layout = description
        if parameter == len(self._parameters):
            shape = self._specialisation.shape(read.path, lengths) if read.path else lengths
            layout.streamed = is_streamed(obj)
            self._parameters.append(self._flow.array(read.name, dtype, shape, layout))
        self._guard(read, Test.Array, type(obj), parameter=parameter, source=source)
        self.conversion = self.conversion or _interop.conversion_for(
            obj, is_argument=read.in_argument
        )
        return Traced(self._parameters[parameter].named(read.name))
