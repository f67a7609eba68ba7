"""Finds stop strings in an answer, whose tokens may split them anywhere."""

from collections.abc import Sequence
from typing import Any

from tokenizers.decoders import DecodeStream


def stop_strings(stop: str | Sequence[str]) -> tuple[str, ...]:
    strings = (stop,) if isinstance(stop, str) else tuple(stop)
    for string in strings:
        if not isinstance(string, str):
            raise TypeError(f"a stop string must be a str, not {string!r}")
        if not string:
            raise ValueError("a stop string cannot be empty")
    return strings


def special_ids(tokenizer: Any, stops: Sequence[str]) -> set[int]:
    """The special tokens that are among the stop strings. Decoding leaves them out of the text."""
    added = tokenizer.get_added_tokens_decoder()
    return {index for index, token in added.items() if token.special and token.content in stops}


def before_stop(text: str, stops: Sequence[str]) -> str:
    return text[: min((text.index(stop) for stop in stops if stop in text), default=None)]


class TextStream:
    """An answer's text as it grows, up to the first stop string."""

    def __init__(self, tokenizer: Any, stops: Sequence[str]) -> None:
        self._tokenizer = tokenizer
        self._stops = stops
        self._decoder = DecodeStream(skip_special_tokens=True)
        #: The end of the text, while it may yet turn out to be the start of a stop string.
        self.held = ""
        self.stopped = False

    def add(self, token: int) -> str:
        """The text that this token settles."""
        # There is no text yet while a character's bytes are spread over several tokens.
        text = self.held + (self._decoder.step(self._tokenizer, token) or "")
        kept = before_stop(text, self._stops)
        if len(kept) < len(text):
            self.held, self.stopped = "", True
            return kept
        starts = range(len(text))
        doubtful = (at for at in starts if any(s.startswith(text[at:]) for s in self._stops))
        settled = next(doubtful, len(text))
        self.held = text[settled:]
        return text[:settled]
