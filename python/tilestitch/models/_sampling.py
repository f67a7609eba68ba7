"""Chooses a token from logits."""

import math
from dataclasses import dataclass

import numpy as np

from ._layers import Array


@dataclass(frozen=True)
class Sampling:
    """Greedy at temperature 0. `top_k` cuts the candidates first, and `top_p` what is left.

    `repetition_penalty` takes the place of the checkpoint's, and 1 turns that off.
    """

    temperature: float = 0.0
    top_k: int | None = None
    top_p: float = 1.0
    seed: int | None = None
    repetition_penalty: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise ValueError(f"the temperature must be 0 or more, not {self.temperature}")
        if self.top_k is not None and self.top_k < 1:
            raise ValueError(f"top-k must be 1 or more, not {self.top_k}")
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top-p must be above 0 and at most 1, not {self.top_p}")
        if self.seed is not None and self.seed < 0:
            raise ValueError(f"the seed must be 0 or more, not {self.seed}")
        if (penalty := self.repetition_penalty) is not None and not 0 < penalty < math.inf:
            raise ValueError(f"the repetition penalty must be above 0, not {penalty}")
        if self.temperature == 0 and (self.top_k is not None or self.top_p < 1):
            raise ValueError("top-k and top-p need a temperature above 0")


def choose(logits: Array, sampling: Sampling, rng: np.random.Generator) -> int:
    if sampling.temperature == 0:
        return int(logits.argmax())
    candidates = np.arange(len(logits))
    if sampling.top_k is not None and sampling.top_k < len(logits):
        candidates = np.sort(np.argpartition(-logits, sampling.top_k)[: sampling.top_k])
    if sampling.top_p < 1:
        candidates = candidates[np.argsort(-logits[candidates])]
    scores = logits[candidates].astype(np.float64)
    mass = np.exp((scores - scores.max()) / sampling.temperature).cumsum()
    kept = mass[np.searchsorted(mass, sampling.top_p * mass[-1])]
    return int(candidates[np.searchsorted(mass, rng.random() * kept, side="right")])
