"""Random numbers. The program draws from NumPy's own bit generator, through its C interface.

The distributions of `Generator` are those of NumPy's C library. `composed/distributions.py` says
how each method uses them, and has the older algorithms of `RandomState`, which that library lacks.
"""

import ctypes
import functools
import random
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from tilestitch import _core
from tilestitch._core import CompileError, ErrorKind, Kind, Value
from tilestitch._front import data, foreign
from tilestitch._front.composed import distributions, python_random
from tilestitch._front.session import current
from tilestitch._front.table import BoundMethod, StandIn
from tilestitch._front.traced import Traced, value_of

_GLOBAL: RandomState = np.random.mtrand._rand
_OTHER_SPELLINGS = {np.random.seed: "seed", np.random.ranf: "random", np.random.sample: "random"}
_METHODS: dict[type, dict[str, Any]] = {
    Generator: distributions.OF_GENERATOR,
    RandomState: distributions.OF_RANDOM_STATE,
    random.Random: python_random.METHODS,
}
_PYTHONS_TURN = threading.RLock()
_STATE, _NEXT_WORD, _NEXT_DOUBLE = 0, 2, 3  # Fields of a `bitgen_t`.
_BINOMIAL_WORDS = 32  # Room for a `binomial_t`.

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(np.random._generator.__file__)


def _bits_of(owner: Any) -> Any:
    return owner._bit_generator if isinstance(owner, RandomState) else owner.bit_generator


def _bitgen(owner: Any) -> int:
    return int(_capsule_pointer(_bits_of(owner).capsule, b"BitGenerator"))


def _field(position: int, owner: Any) -> int:
    return int(ctypes.c_int64.from_address(_bitgen(owner) + 8 * position).value)


class _SpareGaussian:
    """Lends a call the value that a `RandomState` keeps from the last pair that it made."""

    def __init__(self, owner: RandomState) -> None:
        self._owner = owner
        self.array = np.zeros(2)
        """Whether there is one, and the value."""

    def __enter__(self) -> None:
        state: Any = self._owner.get_state(legacy=False)
        self.array[:] = self._lent = state["has_gauss"], state["gauss"]

    def __exit__(self, *error: object) -> None:
        if self._lent[0] or self.array[0]:
            state: Any = self._owner.get_state(legacy=False)
            self._owner.set_state(state | {"has_gauss": int(self.array[0]), "gauss": self.array[1]})


class _PythonsState:
    """Lends a call the state of a `random.Random`, which is that of the same Mersenne Twister."""

    def __init__(self, owner: random.Random) -> None:
        self._owner = owner
        self.bit_generator = np.random.MT19937(0)
        self.array = np.zeros(2)

    def __enter__(self) -> None:
        _PYTHONS_TURN.acquire()
        self._version, (*key, position), spare = self._owner.getstate()
        self.bit_generator.state = {
            "bit_generator": "MT19937",
            "state": {"key": key, "pos": position},
        }
        self.array[:] = spare is not None, spare or 0.0

    def __exit__(self, *error: object) -> None:
        state, spare = (
            self.bit_generator.state["state"],
            float(self.array[1]) if self.array[0] else None,
        )
        self._owner.setstate((self._version, (*state["key"].tolist(), state["pos"]), spare))
        _PYTHONS_TURN.release()


def _reseed(address: int, is_given: int, seed: int) -> None:
    owner: Any = ctypes.cast(address, ctypes.py_object).value
    given = seed if is_given else None
    if isinstance(owner, _PythonsState):
        *key, position = random.Random(given).getstate()[1]
        state: Any = {"bit_generator": "MT19937", "state": {"key": key, "pos": position}}
    else:
        state = (
            np.random.PCG64(given).state
            if isinstance(owner, Generator)
            else RandomState(given).get_state(False)
        )
    _bits_of(owner).state = state


class Stream(StandIn):
    """A generator of any kind. `owner` is the one that this compilation has seen."""

    def __init__(self, owner: Any) -> None:
        outside = current().outside
        self._kind = type(owner)
        self._numbers: dict[object, Value] = {}
        self._spare: Traced | None = None
        if isinstance(owner, random.Random):
            self._owner = outside.hold(owner, _PythonsState)
            self._spare = outside.attribute(self._owner, "array")
        else:
            self._owner = owner
            outside.hold(owner, lambda now: _bits_of(now).lock)

    def attribute(self, name: str) -> Any:
        methods, kind = _METHODS[self._kind], self._kind.__name__
        if name == "seed" and self._kind is not Generator:
            return BoundMethod(self.seed)
        if name not in methods:
            getattr(self._kind, name)
            raise CompileError(
                f"{kind}.{name} is not supported; there are {', '.join(sorted(methods))}"
            )
        method, call, bits = methods[name], current().call, _Bits(self)
        if isinstance(method, distributions.Described):
            return BoundMethod(
                lambda *a, **k: call(distributions.sample, bits, *method.bound(*a, **k))
            )
        return BoundMethod(functools.partial(call, method, bits))

    def number(self, read: Callable[[Any], int], key: object = None) -> Value:
        if (key or read) not in self._numbers:
            self._numbers[key or read] = current().outside.hidden_number(self._owner, read).value
        return self._numbers[key or read]

    def spare(self) -> Traced:
        if self._spare is None:
            outside = current().outside
            self._spare = outside.attribute(outside.hold(self._owner, _SpareGaussian), "array")
        return self._spare

    def seed(self, seed: Any = None) -> None:
        value = value_of(0 if seed is None else seed)
        if value.ndim or value.dtype.kind not in "iu":
            raise CompileError("a seed in a compiled function must be one integer, or None")
        number = Traced(_core.to_int(value))
        is_valid = (number >= 0) & (number < 2**32 if self._kind is RandomState else True)  # type: ignore[operator]
        current().control.check(is_valid, ErrorKind.ValueError, ["the seed is out of range"])
        foreign.call_back(
            _reseed, [self.number(id), value_of(int(seed is not None)), number.value], "seed"
        )
        if self._kind is not Generator:
            self.spare()[...] = 0


class _Bits(StandIn):
    """What the distributions are written with."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def attribute(self, name: str) -> Any:
        return BoundMethod(getattr(self, name), takes_objects=True)

    def _next(self, field: int, returns: type) -> Any:
        number = self._stream.number
        function, state = (
            number(functools.partial(_field, i), ("field", i)) for i in (field, _STATE)
        )
        return foreign.call_in_turn(function, [state], returns)

    def uniform(self) -> Any:
        return self._next(_NEXT_DOUBLE, np.float64)

    def word(self) -> Any:
        return self._next(_NEXT_WORD, np.uint32)

    def draw(self, name: str, returns: Any, *args: Any) -> Any:
        """NumPy's `random_<name>(bitgen, *args)`."""
        function = foreign.address_of(getattr(_library(), f"random_{name}"))
        return foreign.call_in_turn(
            function, [self._stream.number(_bitgen), *map(value_of, args)], returns, name
        )

    def spare(self) -> Traced:
        return self._stream.spare()

    def binomial_cache(self) -> Traced:
        """The address of a new one for each call."""
        outside = current().outside
        cache = outside.made_for_each_call(ctypes.c_int64 * _BINOMIAL_WORDS)
        return outside.hidden_number(cache, ctypes.addressof)

    def unsigned(self, x: Any) -> Traced:
        """The same bits as uint64."""
        value = value_of(x)
        strong = _core.astype(value, value.dtype) if value.kind is Kind.Weak else value
        return Traced(_core.astype(strong, np.dtype(np.uint64)))


def is_generator(obj: object) -> bool:
    return type(obj) in _METHODS


def stream_of(owner: Any) -> Stream:
    streams: dict[int, Stream] = current().streams
    if id(owner) not in streams:
        streams[id(owner)] = Stream(owner)
    return streams[id(owner)]


def _new_stream(make: Callable[[], Any], seed: Any = None) -> Any:
    if isinstance(seed, Stream | Generator):
        return seed
    stream = Stream(current().outside.made_for_each_call(make))
    stream.seed(data.as_data(seed))
    return stream


def lowering_of(callee: Any) -> Callable[..., Any] | None:
    """What compiles a call of one of the functions of `np.random` that are not methods."""
    if callee is np.random.default_rng:
        return functools.partial(_new_stream, lambda: np.random.default_rng(0))
    if callee is RandomState:
        return functools.partial(_new_stream, lambda: RandomState(0))
    for function, name in _OTHER_SPELLINGS.items():
        if callee is function:
            return functools.partial(current().call, stream_of(_GLOBAL).attribute(name))
    return None
