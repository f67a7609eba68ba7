"""The `cmath` module: NumPy's functions, with Python's types and errors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilestitch._front.table import Group

on_complex = Group("`cmath`")


def _checked(result: Any, z: complex, has_poles: bool) -> complex:
    if np.isfinite(z) and not np.isfinite(result):
        if has_poles:
            raise ValueError("math domain error")
        raise OverflowError("math range error")
    return complex(result)


def _add(name: str, ufunc: Callable[[Any], Any]) -> None:
    has_poles = name in ("log10", "atan", "atanh")

    @on_complex(f"cmath.{name}")
    def function(z: Any) -> complex:
        return _checked(ufunc(complex(z)), complex(z), has_poles)


for _name in ("sqrt", "exp", "log10"):
    _add(_name, getattr(np, _name))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _add(_name, getattr(np, _name))
    _add(f"a{_name}", getattr(np, f"arc{_name}"))


@on_complex("cmath.log")
def log(z: Any, base: Any = None) -> complex:
    natural = _checked(np.log(complex(z)), complex(z), True)
    return natural if base is None else natural / log(base)


@on_complex("cmath.phase")
def phase(z: Any) -> float:
    return float(np.angle(complex(z)))


@on_complex("cmath.polar")
def polar(z: Any) -> tuple[float, float]:
    return abs(complex(z)), phase(z)


@on_complex("cmath.rect")
def rect(r: Any, phi: Any) -> complex:
    return complex(float(r) * math.cos(phi), float(r) * math.sin(phi))


@on_complex("cmath.isnan")
def isnan(z: Any) -> bool:
    return bool(np.isnan(complex(z)))


@on_complex("cmath.isinf")
def isinf(z: Any) -> bool:
    return bool(np.isinf(complex(z)))


@on_complex("cmath.isfinite")
def isfinite(z: Any) -> bool:
    return bool(np.isfinite(complex(z)))


@on_complex("cmath.isclose")
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    a, b = complex(a), complex(b)
    allowed = max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return bool(a == b or (isfinite(a) and isfinite(b) and abs(a - b) <= allowed))
