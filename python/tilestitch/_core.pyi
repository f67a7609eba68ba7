import enum
import pathlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy

class CompileError(Exception):
    """The function cannot be compiled. The message says what to change."""

version: str = "0.1.0"

def cache_dir() -> pathlib.Path: ...
def cache_bytes() -> int: ...

class ErrorKind(enum.Enum):
    IndexError = 1

    ValueError = 2

    TypeError = 3

    ZeroDivisionError = 4

    OverflowError = 5

    AssertionError = 7

class Kind(enum.Enum):
    Array = 0

    Scalar = 1

    Weak = 2

class Value:
    @property
    def kind(self) -> Kind: ...
    @property
    def dtype(self) -> numpy.dtype[Any]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def name(self) -> str: ...
    def shape(self) -> list[Value]: ...
    def size(self) -> Value: ...
    def constant(self) -> object: ...
    def named(self, arg: str, /) -> Value: ...

class Slice:
    def __init__(self, start: Value | None, stop: Value | None, step: Value | None) -> None: ...

class NewAxis:
    def __init__(self) -> None: ...

class Dots:
    def __init__(self) -> None: ...

class Context:
    def adopt(self, arg: Value, /) -> Value: ...

def literal(arg0: object, arg1: bool, /) -> Value: ...
def is_supported(arg: object, /) -> bool: ...

class Ufunc(enum.Enum):
    negative = 0

    positive = 1

    absolute = 2

    sign = 3

    invert = 4

    square = 5

    sqrt = 6

    exp = 7

    exp2 = 8

    expm1 = 9

    log = 10

    log2 = 11

    log10 = 12

    log1p = 13

    sin = 14

    cos = 15

    tan = 16

    tanh = 17

    erf = 18

    arcsin = 19

    arccos = 20

    arctan = 21

    sinh = 22

    cosh = 23

    arcsinh = 24

    arccosh = 25

    arctanh = 26

    cbrt = 27

    erfc = 28

    gamma = 29

    lgamma = 30

    fabs = 31

    floor = 32

    ceil = 33

    rint = 34

    trunc = 35

    isnan = 36

    isinf = 37

    isfinite = 38

    signbit = 39

    logical_not = 40

    add = 41

    subtract = 42

    multiply = 43

    divide = 44

    floor_divide = 45

    remainder = 46

    power = 47

    arctan2 = 48

    hypot = 49

    fmod = 50

    copysign = 51

    logaddexp = 52

    fmax = 53

    fmin = 54

    maximum = 55

    minimum = 56

    bitwise_and = 57

    bitwise_or = 58

    bitwise_xor = 59

    left_shift = 60

    right_shift = 61

    equal = 62

    not_equal = 63

    less = 64

    less_equal = 65

    greater = 66

    greater_equal = 67

    logical_and = 68

    logical_or = 69

    logical_xor = 70

class Reduction(enum.Enum):
    sum = 0

    prod = 1

    mean = 2

    var = 3

    stddev = 4

    max = 5

    min = 6

    argmax = 7

    argmin = 8

    any = 9

    all = 10

class PadMode(enum.Enum):
    constant = 0

    edge = 1

    reflect = 2

    symmetric = 3

    wrap = 4

class Side(enum.Enum):
    left = 0

    right = 1

class GeluForm(enum.Enum):
    none = 0

    tanh = 1

def call(
    arg0: Ufunc, arg1: Sequence[Value], arg2: Value | None, arg3: numpy.dtype[Any] | None, /
) -> Value: ...
def reduce(
    arg0: Reduction,
    arg1: Value,
    arg2: Sequence[int] | None,
    arg3: bool,
    arg4: numpy.dtype[Any] | None,
    arg5: int,
    arg6: Value | None,
    /,
) -> Value: ...
def ufunc_outer(arg0: Ufunc, arg1: Value, arg2: Value, /) -> Value: ...
def outer(arg0: Value, arg1: Value, /) -> Value: ...
def assign(arg0: Value, arg1: Sequence[Value | Slice | NewAxis | Dots], arg2: Value, /) -> None: ...
def operate(arg0: Ufunc, arg1: Sequence[Value], /) -> Value: ...
def call_math(arg0: Ufunc, arg1: Sequence[Value], /) -> Value: ...
def update_at(
    arg0: Ufunc, arg1: Value, arg2: Sequence[Value | Slice | NewAxis | Dots], arg3: Value, /
) -> None: ...
def where(arg0: Value, arg1: Value, arg2: Value, /) -> Value: ...
def clip(arg0: Value, arg1: Value | None, arg2: Value | None, /) -> Value: ...
def astype(arg0: Value, arg1: numpy.dtype[Any], /) -> Value: ...
def result_type(arg: Sequence[Value], /) -> numpy.dtype[Any]: ...
def to_bool(arg: Value, /) -> Value: ...
def to_int(arg: Value, /) -> Value: ...
def to_float(arg: Value, /) -> Value: ...
def item(arg: Value, /) -> Value: ...
def lesser_of(arg0: Value, arg1: Value, /) -> Value: ...
def greater_of(arg0: Value, arg1: Value, /) -> Value: ...
def subscript(arg0: Value, arg1: Sequence[Value | Slice | NewAxis | Dots], /) -> Value: ...
def assign_result(arg0: Value, arg1: Value, /) -> None: ...
def transpose(arg0: Value, arg1: Sequence[int] | None, /) -> Value: ...
def swapaxes(arg0: Value, arg1: int, arg2: int, /) -> Value: ...
def reshape(arg0: Value, arg1: Sequence[Value], /) -> Value: ...
def ravel(arg: Value, /) -> Value: ...
def squeeze(arg0: Value, arg1: Sequence[int] | None, /) -> Value: ...
def expand_dims(arg0: Value, arg1: Sequence[int], /) -> Value: ...
def broadcast_to(arg0: Value, arg1: Sequence[Value], /) -> Value: ...
def flip(arg0: Value, arg1: Sequence[int] | None, /) -> Value: ...
def split(arg0: Value, arg1: int, arg2: int, /) -> list[Value]: ...
def split_at(arg0: Value, arg1: Sequence[Value], arg2: int, /) -> list[Value]: ...
def view(arg0: Value, arg1: numpy.dtype[Any], /) -> Value: ...
def take(arg0: Value, arg1: Value, arg2: int | None, /) -> Value: ...
def take_along_axis(arg0: Value, arg1: Value, arg2: int | None, /) -> Value: ...
def flatnonzero(arg: Value, /) -> Value: ...
def nonzero(arg: Value, /) -> list[Value]: ...
def empty(arg0: Context, arg1: Sequence[Value], arg2: numpy.dtype[Any], /) -> Value: ...
def zeros(arg0: Context, arg1: Sequence[Value], arg2: numpy.dtype[Any], /) -> Value: ...
def ones(arg0: Context, arg1: Sequence[Value], arg2: numpy.dtype[Any], /) -> Value: ...
def full(
    arg0: Context, arg1: Sequence[Value], arg2: Value, arg3: numpy.dtype[Any] | None, /
) -> Value: ...
def arange(
    arg0: Context, arg1: Value, arg2: Value, arg3: Value, arg4: numpy.dtype[Any] | None, /
) -> Value: ...
def linspace(
    arg0: Context,
    arg1: Value,
    arg2: Value,
    arg3: Value,
    arg4: bool,
    arg5: numpy.dtype[Any] | None,
    /,
) -> Value: ...
def eye(
    arg0: Context, arg1: Value, arg2: Value, arg3: Value, arg4: numpy.dtype[Any], /
) -> Value: ...
def copy(arg: Value, /) -> Value: ...
def ascontiguousarray(arg: Value, /) -> Value: ...
def concatenate(arg0: Sequence[Value], arg1: int | None, /) -> Value: ...
def stack(arg0: Sequence[Value], arg1: int, /) -> Value: ...
def hstack(arg: Sequence[Value], /) -> Value: ...
def vstack(arg: Sequence[Value], /) -> Value: ...
def repeat(arg0: Value, arg1: Value, arg2: int | None, /) -> Value: ...
def tril(arg0: Value, arg1: Value, /) -> Value: ...
def triu(arg0: Value, arg1: Value, /) -> Value: ...
def pad(
    arg0: Value, arg1: Sequence[tuple[Value, Value]], arg2: PadMode, arg3: Value, /
) -> Value: ...
def cumsum(arg0: Value, arg1: int | None, arg2: numpy.dtype[Any] | None, /) -> Value: ...
def cumprod(arg0: Value, arg1: int | None, arg2: numpy.dtype[Any] | None, /) -> Value: ...
def matmul(arg0: Value, arg1: Value, arg2: numpy.dtype[Any] | None, /) -> Value: ...
def dot(arg0: Value, arg1: Value, /) -> Value: ...
def einsum(arg0: str, arg1: Sequence[Value], /) -> Value: ...
def sort(arg0: Value, arg1: int | None, /) -> Value: ...
def argsort(arg0: Value, arg1: int | None, /) -> Value: ...
def searchsorted(arg0: Value, arg1: Value, arg2: Side, /) -> Value: ...
def cov(arg0: Value, arg1: bool, arg2: int, /) -> Value: ...
def bincount(arg0: Value, arg1: Value | None, arg2: Value, /) -> Value: ...
def histogram(
    arg0: Value, arg1: Value, arg2: tuple[Value, Value] | None, arg3: Value | None, /
) -> tuple[Value, Value]: ...
def sigmoid(arg: Value, /) -> Value: ...
def silu(arg: Value, /) -> Value: ...
def gelu(arg0: Value, arg1: GeluForm, /) -> Value: ...
def softmax(arg0: Value, arg1: int, /) -> Value: ...
def rms_norm(arg0: Value, arg1: Value | None, arg2: Value, /) -> Value: ...
def layer_norm(arg0: Value, arg1: Value | None, arg2: Value | None, arg3: Value, /) -> Value: ...
def topk(arg0: Value, arg1: Value, arg2: int, /) -> tuple[Value, Value]: ...
def accumulate(arg0: Ufunc, arg1: Value, arg2: int, /) -> Value: ...

class Layout:
    @property
    def streamed(self) -> bool: ...
    @streamed.setter
    def streamed(self, arg: bool, /) -> None: ...

class Range:
    def __init__(self, arg0: Value, arg1: Value, arg2: Value, /) -> None: ...

class Variable:
    def __init__(
        self, arg0: str, arg1: Sequence[Value | None], arg2: bool, arg3: bool, /
    ) -> None: ...

class Function:
    pass

class Flow(Context):
    def __init__(self) -> None: ...
    def array(
        self, arg0: str, arg1: numpy.dtype[Any], arg2: Sequence[int | None], arg3: Layout, /
    ) -> Value: ...
    def scalar(self, arg0: str, arg1: numpy.dtype[Any], arg2: Kind, /) -> Value: ...
    def set_place(self, arg: str, /) -> None: ...
    def check(self, arg0: Value, arg1: ErrorKind, arg2: Sequence[str | Value], /) -> None: ...
    def open_scope(self) -> int: ...
    def open_if(self, arg: Value, /) -> int: ...
    def open_else(self) -> None: ...
    def leave(self, arg: int, /) -> None: ...
    def close(self, arg: Sequence[Variable], /) -> list[Value | None]: ...
    def open_loop(self, arg0: Range | None, arg1: Sequence[Variable], /) -> list[Value | None]: ...
    def close_loop(self, arg: Sequence[Value | None] | None, /) -> list[Value | None] | None: ...
    def mark(self) -> int: ...
    def roll_back(self, arg: int, /) -> None: ...
    def finish(self, arg: Sequence[Variable], /) -> Function: ...

class RunOptions:
    @property
    def threads(self) -> int: ...
    @threads.setter
    def threads(self, arg: int, /) -> None: ...
    @property
    def window(self) -> int: ...
    @window.setter
    def window(self, arg: int, /) -> None: ...
    @property
    def memory_limit(self) -> int | None: ...
    @memory_limit.setter
    def memory_limit(self, arg: int | None, /) -> None: ...
    @property
    def replay(self) -> bool: ...
    @replay.setter
    def replay(self, arg: bool, /) -> None: ...
    @property
    def verify(self) -> bool: ...
    @verify.setter
    def verify(self, arg: bool, /) -> None: ...
    @property
    def pin(self) -> bool: ...
    @pin.setter
    def pin(self, arg: bool, /) -> None: ...

class Settings:
    @property
    def grain(self) -> int: ...
    @grain.setter
    def grain(self, arg: int, /) -> None: ...
    @property
    def interpret(self) -> bool: ...
    @interpret.setter
    def interpret(self, arg: bool, /) -> None: ...
    @property
    def run(self) -> RunOptions: ...
    @run.setter
    def run(self, arg: RunOptions, /) -> None: ...

def get_settings() -> Settings: ...
def set_settings(arg: Settings, /) -> None: ...

class Stats:
    @property
    def tasks(self) -> int: ...
    @property
    def edges(self) -> int: ...
    @property
    def joins(self) -> int: ...
    @property
    def reuse_edges(self) -> int: ...
    @property
    def windows(self) -> int: ...
    @property
    def peak_bytes(self) -> int: ...
    @property
    def replayed_tasks(self) -> int: ...
    @property
    def critical_path(self) -> int: ...

class Access(enum.Enum):
    Root = 0

    Item = 1

    Attribute = 2

class Test(enum.Enum):
    Absent = 0

    Is = 1

    Equals = 2

    Type = 3

    Length = 4

    Keys = 5

    Scalar = 6

    Array = 7

class ArraySource:
    def __init__(self, exporter: object | None, writable: bool) -> None: ...

class Guard:
    def __init__(
        self,
        parent: int,
        access: Access,
        key: object | None,
        test: Test,
        expected: object | None,
        parameter: int,
        source: ArraySource,
    ) -> None: ...

class Arrays:
    """The distinct arrays of a function that is being compiled."""

    def __init__(self) -> None: ...
    def add(
        self, arg0: object, arg1: ArraySource, /
    ) -> tuple[int, numpy.dtype[Any], list[int], Layout] | None: ...

class Variant:
    def __init__(
        self,
        function: Function,
        guards: Sequence[Guard],
        weak: Sequence[bool],
        assemble: object | None,
    ) -> None: ...
    def _guards_passed(self, arg: object, /) -> int: ...
    def _run(self, arg: object, /) -> object: ...
    def _memory_needed(self, arg: object, /) -> int | None: ...

class Dispatcher:
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def __init__(self, bind: Callable[..., Any], positional: int | None) -> None: ...
    @property
    def _variants(self) -> list[Variant]: ...
    @_variants.setter
    def _variants(self, arg: list[Variant], /) -> None: ...
    def _last_stats(self) -> Stats: ...
    def _find(self, arg: object, /) -> object: ...
