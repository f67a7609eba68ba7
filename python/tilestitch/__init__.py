"""Compiles NumPy functions whose shapes and control flow are known only at run time."""

from tilestitch import _core, cuda, dist
from tilestitch._constant import constant
from tilestitch._core import CompileError
from tilestitch._extras import (
    erf,
    gelu,
    layer_norm,
    rms_norm,
    sigmoid,
    silu,
    softmax,
    topk,
    unroll,
)
from tilestitch._gradients import custom_gradient, grad, stop_gradient, value_and_grad, vjp
from tilestitch._jit import Program, jit
from tilestitch._native import native
from tilestitch._options import options
from tilestitch._packed import Packed
from tilestitch._packing import pack
from tilestitch._saved import load
from tilestitch._tracing import trace

__version__: str = _core.version

__all__ = [
    "CompileError",
    "Packed",
    "Program",
    "constant",
    "cuda",
    "custom_gradient",
    "dist",
    "erf",
    "gelu",
    "grad",
    "jit",
    "layer_norm",
    "load",
    "native",
    "options",
    "pack",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "stop_gradient",
    "topk",
    "trace",
    "unroll",
    "value_and_grad",
    "vjp",
]
