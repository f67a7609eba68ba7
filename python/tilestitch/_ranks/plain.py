"""The collectives on plain arrays, by MPI's own. They are the oracle of the compiled ones.

The ranks have agreed on the dtype and the shape by now.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilestitch._ranks.loading import load

Array = NDArray[Any]

OPS = ("sum", "prod", "max", "min")

# The most that one call of MPI moves, in all. It counts in `int`, and within itself often in bytes.
LARGEST_BYTES = 1 << 30


def _pieces(length: int, bytes_each: int) -> Iterator[slice]:
    step = max(LARGEST_BYTES // bytes_each, 1)
    return (slice(start, start + step) for start in range(0, length, step))


def _bytes(x: Array) -> Array:
    """Of a C-ordered array."""
    return x.reshape(-1).view(np.uint8)


def _reduced(x: Array, op: str, reduce: Any) -> Array:
    """`reduce(operand, mpi_op)` is the collective, and gives a new array."""
    mpi = load()[0]
    if x.dtype == np.bool:
        op = "max" if op in ("sum", "max") else "min"
    mpi_op = getattr(mpi, op.upper())
    is_float = x.dtype.kind not in "biu"
    # MPI has no half types, and some MPIs saturate short integers where NumPy wraps.
    wide: Array = x.astype(np.float32 if is_float else np.int32) if x.itemsize < 4 else x
    if wide.dtype.kind == "u" and op in ("max", "min"):
        # Some MPIs compare these as if they had a sign.
        top = wide.dtype.type(1 << 8 * wide.itemsize - 1)
        result: Array = reduce((wide ^ top).view(f"i{x.itemsize}"), mpi_op).view(x.dtype) ^ top
        return result
    result = reduce(wide, mpi_op)
    if is_float and op in ("max", "min"):
        result[reduce(np.isnan(wide).astype(np.int32), mpi.MAX) > 0] = np.nan
    with np.errstate(over="ignore"):
        return np.asarray(result, x.dtype)


def all_reduce(comm: Any, x: Array, op: str) -> Array:
    def reduce(operand: Array, mpi_op: Any) -> Array:
        out = np.empty_like(operand)
        for piece in _pieces(len(out), out.itemsize):
            comm.Allreduce(operand[piece], out[piece], mpi_op)
        return out

    return _reduced(x.ravel(), op, reduce).reshape(x.shape)


def reduce_scatter(comm: Any, x: Array, op: str, axis: int) -> Array:
    def reduce(operand: Array, mpi_op: Any) -> Array:
        out = np.empty(operand.shape[1], operand.dtype)
        for piece in _pieces(len(out), comm.size * out.itemsize):
            comm.Reduce_scatter_block(np.ascontiguousarray(operand[:, piece]), out[piece], mpi_op)
        return out

    parts = np.ascontiguousarray(np.stack(np.split(x, comm.size, axis)))
    return _reduced(parts.reshape(comm.size, -1), op, reduce).reshape(parts.shape[1:])


def all_gather(comm: Any, x: Array, axis: int) -> Array:
    parts = np.empty((comm.size, *x.shape), x.dtype)
    own, rows = _bytes(np.ascontiguousarray(x)), _bytes(parts).reshape(comm.size, -1)
    for piece in _pieces(len(own), comm.size):
        columns = rows[:, piece]
        gathered = columns if columns.flags.c_contiguous else np.empty(columns.shape, np.uint8)
        comm.Allgather(own[piece], gathered)
        if gathered is not columns:
            columns[...] = gathered
    return np.concatenate(parts, axis)


def broadcast(comm: Any, x: Array, root: int) -> Array:
    out = np.array(x, order="C")
    for piece in _pieces(out.nbytes, 1):
        comm.Bcast(_bytes(out)[piece], root)
    return out


def counts_received(comm: Any, counts: Array) -> Array:
    received = np.empty_like(counts)
    comm.Alltoall(counts, received)
    return received


def all_to_all(comm: Any, x: Array, counts: Array, out: Array, received: Array) -> None:
    """Of C-ordered arrays. MPI_Alltoallv takes its offsets as `int`, so this sends messages."""
    requests = [
        start(_bytes(rows)[piece], peer, 0)
        for start, array, lengths in [(comm.Irecv, out, received), (comm.Isend, x, counts)]
        for peer, rows in enumerate(np.split(array, np.cumsum(lengths[:-1])))
        for piece in _pieces(rows.nbytes, 1)
    ]
    load()[0].Request.Waitall(requests)
