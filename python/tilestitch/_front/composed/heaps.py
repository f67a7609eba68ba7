"""`heapq`. A list ends in the order in which Python's functions would leave it."""

import heapq
from collections.abc import Callable
from typing import Any

from tilestitch._front.composed.sequences import is_less


def _lift(heap: Any, item: Any, hole: Any, root: Any) -> None:
    """Puts the item in the hole or above it."""
    while hole > root and is_less(item, heap[(hole - 1) // 2]):
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = item


def _replace(heap: Any, root: Any, item: Any) -> None:
    """The hole sinks to a leaf, past the lesser children, and the item rises from there."""
    hole = root
    while 2 * hole + 1 < len(heap):
        child = 2 * hole + 1
        if child + 1 < len(heap) and not is_less(heap[child], heap[child + 1]):
            child += 1
        heap[hole] = heap[child]
        hole = child
    _lift(heap, item, hole, root)


def _push(heap: Any, item: Any, /) -> None:
    heap.append(item)
    _lift(heap, item, len(heap) - 1, 0)


def _pop(heap: Any, /) -> Any:
    last = heap.pop()
    return _exchange(heap, last) if heap else last


def _exchange(heap: Any, item: Any, /) -> Any:
    least = heap[0]
    _replace(heap, 0, item)
    return least


def _push_then_pop(heap: Any, item: Any, /) -> Any:
    return _exchange(heap, item) if heap and is_less(heap[0], item) else item


def _arrange(heap: Any, /) -> None:
    for root in range(len(heap) // 2 - 1, -1, -1):
        _replace(heap, root, heap[root])


FUNCTIONS: dict[object, Callable[..., Any]] = {
    heapq.heappush: _push,
    heapq.heappop: _pop,
    heapq.heapreplace: _exchange,
    heapq.heappushpop: _push_then_pop,
    heapq.heapify: _arrange,
}
