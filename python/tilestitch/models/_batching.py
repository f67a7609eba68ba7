"""Continuous batching: a sequence joins the batch as soon as another one leaves it."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from ._llama_step import PAGE, Batch

#: Most tokens in a step. Longer prompts take several steps, which bounds the activations.
STEP_TOKENS = 512


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


@dataclass(eq=False)
class Request:
    index: int
    tokens: list[int]  # The prompt, then what has been generated.
    limit: int  # The length at which generation stops.
    cached: int = 0  # Tokens whose keys and values are in the cache.
    pages: list[int] = field(default_factory=list)


class Scheduler:
    """Plans the steps, and lends out the pages of a cache that has `page_count` of them."""

    def __init__(self, requests: Iterable[Request], batch_size: int, context: int) -> None:
        self._waiting = deque(requests)
        self._running: list[Request] = []
        self._batch_size = batch_size
        self._table_width = pages_for(context)
        # Enough for the longest sequences to run together, so none is ever evicted.
        needs = sorted(pages_for(request.limit) for request in self._waiting)
        self.page_count = sum(needs[-batch_size:])
        self._free = list(reversed(range(self.page_count)))

    def busy(self) -> bool:
        return bool(self._running or self._waiting)

    def next_step(self) -> tuple[Batch, list[Request]]:
        """A batch and its sequences, oldest first, whose new tokens now count as cached."""
        while self._waiting and len(self._running) < self._batch_size:
            self._running.append(self._waiting.popleft())
        members: list[Request] = []
        tokens: list[int] = []
        positions: list[int] = []
        pages: list[int] = []
        starts = [0]
        for request in self._running:
            end = min(len(request.tokens), request.cached + STEP_TOKENS - len(tokens))
            if end == request.cached:
                break
            while len(request.pages) < pages_for(end):
                request.pages.append(self._free.pop())
            tokens += request.tokens[request.cached : end]
            positions += range(request.cached, end)
            pages += (request.pages[at // PAGE] for at in range(request.cached, end))
            starts.append(len(tokens))
            request.cached = end
            members.append(request)
        lengths = [request.cached for request in members]
        table = np.zeros((len(members), self._table_width), np.int64)
        for row, request in zip(table, members, strict=True):
            row[: len(request.pages)] = request.pages
        columns = (np.array(c, np.int64) for c in (tokens, positions, pages, starts, lengths))
        return Batch(*columns, table=table), members  # type: ignore[misc]

    def finish(self, request: Request) -> None:
        self._running.remove(request)
        self._free += request.pages
