"""Python's builtins and `math` functions that are loops or formulas."""

import math
from typing import Any

import numpy as np

from tilestitch._front.table import Group

on_scalars = Group("`math`")


def builtin_extreme(x: Any, greatest: bool) -> Any:
    """`max(x)` or `min(x)` of a vector. Python keeps a NaN only if it comes first."""
    if len(x) == 0:
        raise ValueError("min and max need at least one element")
    numbers = np.where(x != x, x[0], x)
    return numbers.max() if greatest else numbers.min()


def builtin_sum(x: Any, start: Any) -> Any:
    dtype = np.result_type(x, start)
    return start + x.sum(axis=0, dtype=dtype)


def _integer(n: Any) -> int:
    if not isinstance(n, int | np.integer):
        raise TypeError("an integer is needed")
    return int(n)


@on_scalars("math.degrees")
def degrees(x: Any) -> float:
    return float(x) * (180 / math.pi)


@on_scalars("math.radians")
def radians(x: Any) -> float:
    return float(x) * (math.pi / 180)


@on_scalars("math.isclose")
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    a, b = float(a), float(b)
    allowed = max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return bool(a == b or (math.isfinite(a) and math.isfinite(b) and abs(a - b) <= allowed))


@on_scalars("math.modf")
def modf(x: Any) -> tuple[float, float]:
    whole = float(np.trunc(float(x)))
    return math.copysign(0.0 if math.isinf(x) else float(x) - whole, x), whole


@on_scalars("math.dist")
def dist(p: Any, q: Any) -> float:
    return math.hypot(*[float(a) - float(b) for a, b in zip(p, q, strict=True)])


@on_scalars("math.gcd")
def gcd(*integers: Any) -> int:
    a = 0
    for n in integers:
        b = abs(_integer(n))
        while b:
            a, b = b, a % b
    return a


@on_scalars("math.lcm")
def lcm(*integers: Any) -> int:
    a = 1
    for n in integers:
        a = a // max(gcd(a, n), 1) * abs(_integer(n))
    return a


@on_scalars("math.isqrt")
def isqrt(n: Any) -> int:
    root = int(math.sqrt(_integer(n)))
    return root - int(root * root > n)


@on_scalars("math.factorial")
def factorial(n: Any) -> int:
    return perm(n, n)


@on_scalars("math.perm")
def perm(n: Any, k: Any) -> int:
    n, k = _integer(n), _integer(k)
    if n < 0 or k < 0:
        raise ValueError(f"counts must not be negative, but are {n} and {k}")
    if k > n:
        return 0
    result = 1
    for factor in range(n, n - k, -1):
        result *= factor
    return result


@on_scalars("math.comb")
def comb(n: Any, k: Any) -> int:
    n, k = _integer(n), _integer(k)
    if n < 0 or k < 0:
        raise ValueError(f"counts must not be negative, but are {n} and {k}")
    result = int(k <= n)
    for i in range(1, min(k, n - k) + 1):
        common = gcd(result, i)
        result = result // common * ((n - i + 1) // (i // common))
    return result
