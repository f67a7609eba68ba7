"""The decorators of `functools`, where the compiled function itself applies them."""

import functools
from collections.abc import Callable
from typing import Any

from tilestitch._front import attributes, data
from tilestitch._front.outside import MISSING
from tilestitch._front.session import current
from tilestitch._front.table import BoundMethod
from tilestitch._front.traced import contains_traced


def _as_callee(function: Callable[..., Any]) -> BoundMethod:
    return BoundMethod(function, takes_objects=True)


def update_wrapper(wrapper: Any, wrapped: Any) -> Any:
    """Copies the names alone: the `__dict__` of a nested function holds its very code."""
    session = current()
    if session.outside.knows(wrapper):
        session.control.check_change(wrapper)
    for name in ("__name__", "__qualname__", "__doc__"):
        if (value := attributes.attribute_or_missing(wrapped, name)) is not MISSING:
            object.__setattr__(wrapper, name, value)
    object.__setattr__(wrapper, "__wrapped__", wrapped)
    return wrapper


def wraps(wrapped: Any) -> BoundMethod:
    return _as_callee(lambda wrapper: update_wrapper(wrapper, wrapped))


def cached(function: Any, maxsize: int | None = None, typed: bool = False) -> BoundMethod:
    control = current().control
    store = control.ownership.made(dict[object, object]())

    @functools.lru_cache(maxsize, typed)
    def compute(*args: Any, **kwargs: Any) -> Any:
        result = current().call(function, *args, **kwargs)
        if contains_traced(result):  # It would be missing on the paths that do not come here.
            control.check_change(store)
        return result

    def look_up(*args: Any, **kwargs: Any) -> Any:
        keys = {name: data.as_key(value) for name, value in kwargs.items()}
        return compute(*map(data.as_key, args), **keys)

    return _as_callee(look_up)


def lru_cache(maxsize: Any = 128, typed: bool = False) -> BoundMethod:
    if callable(maxsize):
        return cached(maxsize, 128)
    return _as_callee(lambda function: cached(function, maxsize, typed))
