"""Python's `random` module, which draws in Python's order. `distributions.py` explains `bits`."""

import math
from typing import Any

import numpy as np

from tilestitch._core import CompileError


def random(bits: Any) -> float:
    return float(bits.uniform())


def getrandbits(bits: Any, k: int) -> int:
    if not 0 <= k <= 63:
        raise ValueError("the number of bits must be from 0 to 63")
    if k == 0:
        return 0
    low = int(bits.word())
    return low >> 32 - k if k <= 32 else low | int(bits.word()) >> 64 - k << 32


def _below(bits: Any, n: Any) -> int:
    length = 0
    while n >> length:
        length += 1
    while True:
        found = getrandbits(bits, length)
        if found < n:
            return found


def randrange(bits: Any, start: Any, stop: Any = None, step: Any = 1) -> Any:
    span = range(start) if stop is None else range(start, stop, step)
    if len(span) == 0:
        raise ValueError("empty range for randrange()")
    return span.start + span.step * _below(bits, len(span))


def choice(bits: Any, seq: Any) -> Any:
    if len(seq) == 0:
        raise IndexError("Cannot choose from an empty sequence")
    return seq[_below(bits, len(seq))]


def shuffle(bits: Any, x: Any) -> None:
    if not isinstance(x, np.ndarray):
        raise CompileError("shuffle takes an array")
    for i in range(len(x) - 1, 0, -1):
        j = _below(bits, i + 1)
        x[i], x[j] = x[j], x[i]


def gauss(bits: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    """Box and Muller's method, which makes two at a time."""
    spare = bits.spare()
    z = float(spare[1])
    if not spare[0]:
        angle, radius = random(bits) * math.tau, math.sqrt(-2.0 * math.log(1.0 - random(bits)))
        z, spare[1] = math.cos(angle) * radius, math.sin(angle) * radius
    spare[0] = 1.0 - spare[0]
    return mu + z * sigma


def normalvariate(bits: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    """Kinderman and Monahan's ratio of uniforms."""
    while True:
        u, v = random(bits), 1.0 - random(bits)
        z = 4 * math.exp(-0.5) / math.sqrt(2.0) * (u - 0.5) / v
        if z * z / 4.0 <= -math.log(v):
            return mu + z * sigma


def expovariate(bits: Any, lambd: Any = 1.0) -> Any:
    return -math.log(1.0 - random(bits)) / lambd


def gammavariate(bits: Any, alpha: Any, beta: Any) -> Any:
    """Ahrens and Dieter's method below 1, and Cheng's above."""
    if alpha <= 0.0 or beta <= 0.0:
        raise ValueError("gammavariate: alpha and beta must be > 0.0")
    if alpha == 1.0:
        return expovariate(bits) * beta
    while alpha < 1.0:
        whole = (math.e + alpha) / math.e
        p = whole * random(bits)
        x = p ** (1.0 / alpha) if p <= 1.0 else -math.log((whole - p) / alpha)
        if random(bits) <= (x ** (alpha - 1.0) if p > 1.0 else math.exp(-x)):
            return x * beta
    spread = math.sqrt(2.0 * alpha - 1.0)
    while True:
        u = random(bits)
        if 1e-7 < u < 0.9999999:
            z, v = u * u * (1.0 - random(bits)), math.log(u / (1.0 - u)) / spread
            x = alpha * math.exp(v)
            r = alpha - math.log(4.0) + (alpha + spread) * v - x
            if r + 1.0 + math.log(4.5) - 4.5 * z >= 0.0 or r >= math.log(z):
                return x * beta


def betavariate(bits: Any, alpha: Any, beta: Any) -> Any:
    y = gammavariate(bits, alpha, 1.0)
    return y / (y + gammavariate(bits, beta, 1.0)) if y else 0.0


METHODS: dict[str, Any] = {
    f.__name__: f
    for f in (
        random,
        getrandbits,
        randrange,
        choice,
        shuffle,
        gauss,
        normalvariate,
        expovariate,
        gammavariate,
        betavariate,
    )
} | {
    "randint": lambda bits, a, b: randrange(bits, a, b + 1),
    "uniform": lambda bits, a, b: a + (b - a) * random(bits),
    "lognormvariate": lambda bits, mu, sigma: math.exp(normalvariate(bits, mu, sigma)),
    "paretovariate": lambda bits, alpha: (1.0 - random(bits)) ** (-1.0 / alpha),
    "weibullvariate": lambda bits, alpha, beta: alpha * expovariate(bits) ** (1.0 / beta),
}
