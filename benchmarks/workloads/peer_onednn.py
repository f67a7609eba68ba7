"""The products through PyTorch's oneDNN operators, on weights that are packed at the first call."""

import torch

from . import peer_torch
from .prepared import with_prepared_weights

pack = torch.ops.mkldnn._reorder_linear_weight


def packed_linear(x, w, activation="none"):
    return torch.ops.mkldnn._linear_pointwise(x, w, None, activation, [], "")


def packed_swiglu(x, gate, up, down):
    return packed_linear(packed_linear(x, gate, "swish").mul_(packed_linear(x, up)), down)


@with_prepared_weights
def linear(rows, w):
    packed = pack(w, rows)
    return lambda x: packed_linear(x, packed)


@with_prepared_weights
def swiglu(rows, *weights):
    packed = [pack(w, rows) for w in weights]
    return lambda x: packed_swiglu(x, *packed)


@with_prepared_weights
def moe(rows, router, *stacks):
    packed = [[pack(w, 2 * rows // len(router)) for w in stack] for stack in stacks]
    return lambda x: peer_torch.moe(x, router, *packed, expert=packed_swiglu)
