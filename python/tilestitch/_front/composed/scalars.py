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


def _halves(x: Any) -> tuple[Any, Any]:
    """Two floats of 26 bits that add up to it, so that their products are exact."""
    high = float((np.float64(x).view(np.int64) + 2**26 & -(2**27)).view(np.float64))
    return high, x - high


def builtin_round(x: Any, ndigits: Any) -> Any:
    """`round(x, ndigits)` of a Python number, which goes by its exact value."""
    if not -22 <= ndigits <= 22:  # Other powers of ten are not floats.
        raise ValueError("round is compiled only for ndigits from -22 to 22")
    if isinstance(x, int):
        unit = 10 ** max(-ndigits, 0)
        count, rest = divmod(x, unit)
        return (count + int(2 * rest + count % 2 > unit)) * unit
    unit = float(np.rint(10.0 ** abs(ndigits)))
    scaled = x * unit if ndigits >= 0 else x / unit
    if not abs(scaled) < 2.0**52:
        return x
    whole = float(np.rint(scaled))
    if abs(scaled - whole) == 0.5:  # It may be a tie only because scaling has rounded it.
        (a, b), (c, d) = _halves(x if ndigits >= 0 else scaled), _halves(unit)
        excess = (a * c - (scaled if ndigits >= 0 else x)) + a * d + b * c + b * d
        if excess != 0:
            whole = scaled + math.copysign(0.5, excess if ndigits >= 0 else -excess)
    return math.copysign(whole / unit if ndigits >= 0 else whole * unit, x)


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


@on_scalars("math.frexp")
def frexp(x: Any) -> tuple[float, int]:
    fraction, exponent = np.frexp(float(x))
    return float(fraction), int(exponent)


@on_scalars("math.ldexp")
def ldexp(x: Any, i: Any) -> float:
    result = float(np.ldexp(float(x), _integer(i)))
    if math.isinf(result) and math.isfinite(x):
        raise OverflowError("math range error")
    return result


@on_scalars("math.nextafter")
def nextafter(x: Any, y: Any) -> float:
    return float(np.nextafter(float(x), float(y)))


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
