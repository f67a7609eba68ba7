"""Which Python objects the function may change.

A change happens once, while compiling. That is right only for an object that the function made
itself, with no run-time decision between making it and changing it.
"""

from collections.abc import Iterator
from typing import TypeVar

from tilestitch._core import CompileError
from tilestitch._front.session import NeedsConstantError

T = TypeVar("T")


class Ownership:
    def __init__(self) -> None:
        self.clock = 1
        # Holding each object keeps its id from being reused.
        self._births: dict[int, tuple[object, int]] = {}
        self._serials: dict[int, int] = {}
        self._copies: set[int] = set()
        self._outsiders: set[int] = set()
        self._instances: dict[int, object] = {}

    def tick(self) -> int:
        """A time that is after every birth so far."""
        self.clock += 1
        return self.clock

    def made(self, obj: T) -> T:
        """Notes that the function has made the object, unless it is already known."""
        if id(obj) not in self._outsiders:
            self._births.setdefault(id(obj), (obj, self.clock))
            self._serials.setdefault(id(obj), len(self._serials))
        return obj

    def count(self) -> int:
        return len(self._serials)

    def is_new(self, obj: object, count: int) -> bool:
        """Whether the function has made it since `count` was asked."""
        return self._serials.get(id(obj), -1) >= count and id(obj) not in self._copies

    def attributes_of(self, obj: object) -> dict[str, object]:
        """The `__dict__` of an instance that the function has made. To change one changes both."""
        self._instances[id(vars(obj))] = self.made(obj)
        return self.made(vars(obj))

    def whole(self, obj: object) -> object:
        """The instance, if this is its `__dict__`."""
        return self._instances.get(id(obj), obj)

    def made_if_mutable(self, obj: T) -> T:
        return self.made(obj) if isinstance(obj, list | dict | set | Iterator) else obj

    def copied(self, obj: T) -> T:
        """Notes that the object stands in for an argument or a global."""
        self._copies.add(id(obj))
        return self.made(obj)

    def disown(self, obj: object) -> None:
        """Notes that the object is from outside, wherever it turns up. The caller holds it."""
        if not self.owns(obj):
            self._outsiders.add(id(obj))

    def freeze(self, obj: object) -> None:
        """Notes that its contents depend on the path, so that it may never be changed again."""
        obj = self.whole(obj)
        self._births[id(obj)] = (obj, -1)

    def is_frozen(self, obj: object) -> bool:
        return self.owns(obj) and self.is_older(obj, 0)

    def is_older(self, obj: object, time: int) -> bool:
        return self._births[id(self.whole(obj))][1] < time

    def owns(self, obj: object) -> bool:
        """Whether its contents are fixed by this compilation, so that reads need no guard."""
        return id(obj) in self._births

    def is_record(self, obj: object) -> bool:
        """Whether it is a set, or an instance of a plain class, that the function has made."""
        has_attributes = hasattr(obj, "__dict__") or hasattr(type(obj), "__slots__")
        return self.owns(obj) and (has_attributes or isinstance(obj, set))

    def check_change(self, obj: object, last_decision: int) -> None:
        obj = self.whole(obj)
        kind = "iterator" if isinstance(obj, Iterator) else type(obj).__name__
        if not self.owns(obj) or id(obj) in self._copies:
            raise CompileError(
                f"cannot change a Python {kind} from outside the function: that would happen "
                "once, at compile time. Return the new value, or write into an array."
            )
        if self.is_older(obj, last_decision):
            raise NeedsConstantError(
                f"cannot change a Python {kind} under run-time control: that would happen once, "
                "at compile time. Write into an array, or loop with `ts.unroll(n)`."
            )
