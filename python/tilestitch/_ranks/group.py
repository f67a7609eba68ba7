"""`ts.dist.Group`. In a compiled function, `_front/groups.py` stands in for it."""

import atexit
import operator
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NoReturn, Self, final

import ml_dtypes
import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from tilestitch import _core, _interop
from tilestitch._ranks import plain
from tilestitch._ranks.loading import load
from tilestitch._ranks.plain import Array

Op = Literal["sum", "prod", "max", "min"]

live: "weakref.WeakSet[Group]" = weakref.WeakSet()


@final
class Group:
    """The ranks of an MPI communicator, which run compiled functions together.

    Making one is collective, and so is each call of a function that communicates through it.

    Args:
        comm: An mpi4py communicator; by default `COMM_WORLD`.
        window_bytes: The space of each rank for symmetric arrays.
        timeout: The seconds for which a rank with nothing else to do waits for the others.
        ranks_per_node: The most ranks that share memory. With 1, all data moves as it does
            between machines.
    """

    def __init__(
        self,
        comm: Any = None,
        *,
        window_bytes: int = 16 << 20,
        timeout: float = 60.0,
        ranks_per_node: int | None = None,
    ) -> None:
        mpi, native = load()
        comm = mpi.COMM_WORLD if comm is None else comm
        if not isinstance(comm, mpi.Comm):
            raise TypeError(f"a group takes an mpi4py communicator, not {type(comm).__name__}")
        if not mpi.Is_initialized() or mpi.Is_finalized():
            raise ValueError("a group needs MPI to be initialised, and not yet finalized")
        self._native = native.Group(
            comm.py2f(),
            _clamped(window_bytes, 2**62),
            float(timeout),
            None if ranks_per_node is None else _clamped(ranks_per_node, 2**30),
        )
        self._argument = self._native.argument()
        live.add(self)

    def __repr__(self) -> str:
        return f"<group of {self.size} ranks, on rank {self.rank}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a group belongs to its process, and cannot be pickled or copied")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._native.leave()

    @property
    def rank(self) -> int:
        return int(self._native.rank)

    @property
    def size(self) -> int:
        return int(self._native.size)

    @property
    def timeout(self) -> float:
        return float(self._native.timeout)

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        self._native.timeout = float(seconds)

    def close(self) -> None:
        """Collective. Frees the windows, unless a rank still holds a symmetric array."""
        self._native.close()

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike = np.float64) -> Array:
        """Collective. A symmetric array: every rank has one, for the others' `put` and `get`."""
        with self._sharing_errors():
            given = shape if isinstance(shape, Iterable) else [shape]
            lengths, element = [_clamped(n, 2**62) for n in given], _supported(np.dtype(dtype))
        memory: Array = self._native.zeros(element.name, lengths)
        return memory.view(element).reshape(lengths)

    def all_reduce(self, x: ArrayLike, op: Op = "sum") -> Any:
        """Combines the arrays of all ranks, element by element."""
        with self._sharing_errors():
            array, op = _array(x), checked_op(op)
        what = _described(f"all_reduce by {op}", array.dtype, array.shape)
        return _like(x, self._run(what, plain.all_reduce, array, op))

    def all_gather(self, x: ArrayLike, axis: int = 0) -> Any:
        """Concatenates the arrays of all ranks. Scalars make a vector."""
        with self._sharing_errors():
            array = np.atleast_1d(_array(x))
            axis = normalize_axis_index(axis, array.ndim)
        what = _described(f"all_gather along axis {axis}", array.dtype, array.shape)
        return _like(x, self._run(what, plain.all_gather, array, axis))

    def reduce_scatter(self, x: ArrayLike, op: Op = "sum", axis: int = 0) -> Any:
        """This rank's part of `all_reduce`, which is cut into equal parts along `axis`."""
        with self._sharing_errors():
            array, op = _array(x), checked_op(op)
            axis = normalize_axis_index(axis, array.ndim)
            if array.shape[axis] % self.size:
                raise ValueError(
                    f"reduce_scatter: the array is {list(array.shape)}, and axis {axis} does not "
                    f"divide among {self.size} ranks"
                )
        what = _described(f"reduce_scatter by {op} along axis {axis}", array.dtype, array.shape)
        return _like(x, self._run(what, plain.reduce_scatter, array, op, axis))

    def broadcast(self, x: ArrayLike, root: int = 0) -> Any:
        """A copy of the root's array. The others pass one of the same shape and dtype."""
        with self._sharing_errors():
            array, root = _array(x), operator.index(root)
            if not 0 <= root < self.size:
                raise IndexError(
                    f"broadcast: the root is {root}, but the group has ranks 0 to {self.size - 1}"
                )
        what = _described(f"broadcast from root {root}", array.dtype, array.shape)
        return _like(x, self._run(what, plain.broadcast, array, root))

    def all_to_all(self, x: ArrayLike, counts: ArrayLike) -> tuple[Any, Any]:
        """Sends the first `counts[0]` rows to rank 0, the next `counts[1]` to rank 1, and so on.

        Gives the rows that arrive, in the order of their senders, and how many each sent.
        """
        with self._sharing_errors():
            array, sent = _array(x), _array(counts)
            _check_counts(array, sent, self.size)
            array, sent = np.ascontiguousarray(array), sent.astype(np.int64)
        what = _described("all_to_all of rows", array.dtype, array.shape[1:])
        received = self._run(what, plain.counts_received, sent)
        with self._sharing_errors():
            rows = np.empty((received.sum(), *array.shape[1:]), array.dtype)
        self._run(what, plain.all_to_all, array, sent, rows, received)
        return _like(x, rows), _like(x, received)

    def put(self, target: Array, source: ArrayLike, to: int) -> None:
        """Copies `source` to `target`, a view of a symmetric array, on rank `to`."""
        _only_compiled("put")

    def get(self, source: Array, rank: int) -> Array:
        """A copy of `source`, a view of a symmetric array, as it is on `rank`."""
        _only_compiled("get")

    def signal(self, name: str, to: int, box: Array) -> None:
        """Adds 1 to the signal `name` of rank `to`.

        It follows this rank's earlier accesses to the view `box`, and its earlier puts, gets and
        signals to that rank.
        """
        _only_compiled("signal")

    def wait_until(self, name: str, count: int, box: Array, source: int | None = None) -> None:
        """Holds back later accesses to the view `box` until `count` such signals have come.

        It counts those of this call, from rank `source` or else from all ranks together.
        """
        _only_compiled("wait_until")

    def _run(self, what: str, collective: Callable[..., object], *arguments: object) -> Any:
        """Calls a function of `plain`, once every rank is about to do `what`."""
        communicator = load()[0].Intracomm.f2py
        return self._native.run_plain(
            what, lambda handle: collective(communicator(handle), *arguments)
        )

    @contextmanager
    def _sharing_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            report([self], error)
            raise


def report(groups: Iterable[Group], error: BaseException) -> None:
    """Raises the error in the call that the other ranks make, and this one could not start."""
    kinds = [kind for kind in type(error).__mro__ if kind.__module__ in ("builtins", "tilestitch")]
    message = str(error).encode(errors="replace").decode()
    load()[1].report([group._native for group in groups], kinds[0].__name__, message)


@atexit.register
def _leave_all() -> None:
    """MPI ends later, and would wait there for ranks that wait for this one."""
    for group in list(live):
        group._native.leave()


def checked_op(op: Op) -> Op:
    if not isinstance(op, str) or op not in plain.OPS:
        raise ValueError(f"op must be {', '.join(map(repr, plain.OPS))}, not {op!r}")
    return op


def _described(what: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> str:
    return f"{what} of {dtype} {list(shape)}"


def _clamped(number: int, bound: int) -> int:
    return max(-bound, min(operator.index(number), bound))


def _supported(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if not _core.is_supported(dtype):
        raise TypeError(f"a group moves arrays of numbers in native byte order, not of {dtype}")
    return dtype


def _array(x: ArrayLike) -> Array:
    if _interop.is_array(x):
        _interop.source_of(x, "the array")  # It refuses what a compiled function would.
    array = _from_tensor(x) if _interop.is_tensor(x) else np.asarray(x)
    _supported(array.dtype)
    return array


def _from_tensor(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    if tensor.dtype == torch.bfloat16:
        bits: Array = np.asarray(tensor.view(torch.int16))
        return np.asarray(bits.view(ml_dtypes.bfloat16))
    return np.asarray(tensor)


def _like(given: object, result: Array) -> Any:
    """A scalar for a scalar, and a tensor for a tensor."""
    if _interop.is_tensor(given):
        return _interop.to_tensor(result)
    if result.ndim > 0 or isinstance(given, np.ndarray):
        return result
    return result[()] if isinstance(given, np.generic) else result.item()


def _check_counts(x: Array, counts: Array, size: int) -> None:
    if x.ndim == 0:
        raise ValueError("all_to_all: the array has no axes")
    if counts.ndim != 1 or counts.dtype.kind not in "iu":
        raise TypeError("all_to_all: counts must be a vector of integers")
    if len(counts) != size:
        raise ValueError(f"all_to_all: counts is [{len(counts)}], but the group has {size} ranks")
    for count in counts.tolist():
        if not 0 <= count <= len(x):
            raise ValueError(f"all_to_all: a count is {count}, but the array has {len(x)} rows")
    if (total := sum(counts.tolist())) != len(x):
        raise ValueError(
            f"all_to_all: the counts add up to {total}, but the array has {len(x)} rows"
        )


def _only_compiled(name: str) -> NoReturn:
    raise RuntimeError(
        f"{name} works only inside ts.jit, because signals count from the start of a call. To run "
        "it without compiling, use ts.options(interpret=True)."
    )
