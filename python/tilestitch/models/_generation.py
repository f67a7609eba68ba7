"""A checkpoint's rules for generating: where an answer ends, and which tokens it avoids."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._checkpoint import Checkpoint
from ._layers import Array
from ._stopping import stop_strings

#: Settings that would change the tokens and are not followed, each with its neutral value.
IGNORED: dict[str, object] = {
    "constraints": None,
    "dola_layers": None,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": None,
    "force_words_ids": None,
    "forced_bos_token_id": None,
    "forced_eos_token_id": None,
    "guidance_scale": 1,
    "max_time": None,
    "num_beams": 1,
    "num_return_sequences": 1,
    "penalty_alpha": 0,
    "sequence_bias": [],
    "token_healing": False,
    "watermarking_config": None,
}
SAMPLING = ("temperature", "top_k", "top_p", "min_p", "top_h", "typical_p")


class Rules:
    def __init__(self, checkpoint: Checkpoint, vocabulary: int) -> None:
        # Older checkpoints keep these settings with the model's.
        settings = checkpoint.read_json("generation_config.json", optional=True)
        settings = settings or checkpoint.config

        def count(key: str) -> int:
            return checkpoint.positive(key, int, section=settings) if settings.get(key) else 0

        def tokens(key: str, ids: Any) -> list[int]:
            listed = ids if isinstance(ids, list) else [] if ids is None else [ids]
            if any(type(token) is not int for token in listed):
                raise checkpoint.error(f"{key} should hold the ids of tokens, not {ids!r}")
            return listed

        def known(key: str, ids: object) -> list[int]:
            return [token for token in tokens(key, ids) if 0 <= token < vocabulary]

        end = settings.get("eos_token_id", checkpoint.config.get("eos_token_id"))
        self.end_tokens = known("eos_token_id", end)
        self._penalty = checkpoint.positive("repetition_penalty", float, 1.0, settings)
        self._ngram = count("no_repeat_ngram_size")
        self._min_new_tokens = count("min_new_tokens")
        self._min_length = count("min_length") if settings.get("min_new_tokens") is None else 0
        self._never = known("suppress_tokens", settings.get("suppress_tokens"))
        self._not_first = known("begin_suppress_tokens", settings.get("begin_suppress_tokens"))
        if not isinstance(words := settings.get("bad_words_ids") or [], list):
            raise checkpoint.error(f"bad_words_ids should be a list of lists, not {words!r}")
        self._bad_words = [
            word
            for word in (tokens("bad_words_ids", word) for word in words)
            if word and 0 <= word[-1] < vocabulary
            if not (len(word) == 1 and word[0] in self.end_tokens)
        ]
        try:
            self.stop_strings = stop_strings(settings.get("stop_strings") or ())
        except (TypeError, ValueError) as error:
            raise checkpoint.error(f"stop_strings should be a list of texts: {error}") from error
        for key, neutral in IGNORED.items():
            if settings.get(key) not in (None, neutral):
                checkpoint.warn(f"its setting {key} = {settings[key]!r} is not followed")
        given = [f"{key} = {settings[key]}" for key in SAMPLING if settings.get(key) is not None]
        #: How the checkpoint would have its tokens sampled. None if it would be greedy.
        self.sampling = (
            (", ".join(given) or "temperature = 1") if settings.get("do_sample") else None
        )

    def apply(self, logits: Array, tokens: list[int], prompt: int, penalty: float | None) -> None:
        """Changes the logits of what follows `tokens`, of which `prompt` are the prompt's."""
        penalty = self._penalty if penalty is None else penalty
        if penalty != 1:
            seen = logits[tokens]
            logits[tokens] = np.where(seen < 0, seen * penalty, seen / penalty)
        if banned := self._banned(tokens, len(tokens) - prompt):
            logits[banned] = -np.inf

    def _banned(self, tokens: list[int], generated: int) -> list[int]:
        banned = self._never + _repeats(tokens, self._ngram)
        banned += (word[-1] for word in self._bad_words if _ends_with(tokens, word[:-1]))
        if generated == 0:
            banned += self._not_first
        if generated < self._min_new_tokens or len(tokens) < self._min_length:
            banned += self.end_tokens
        return banned


def _ends_with(tokens: list[int], end: list[int]) -> bool:
    return not end or tokens[-len(end) :] == end


def _repeats(tokens: Sequence[int], size: int) -> list[int]:
    """The tokens that would complete a run of `size` that has been seen before."""
    if not 0 < size <= len(tokens):
        return []
    runs = np.lib.stride_tricks.sliding_window_view(np.array(tokens), size)
    return list(runs[(runs[:, :-1] == runs[-1, 1:]).all(axis=1), -1])
