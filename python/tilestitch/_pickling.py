"""What a jitted function needs in order to be pickled.

`pickle` sends a function by its name, which a decorator has given to the jitted one. `cloudpickle`,
as in joblib, sends a function of `__main__` by value. A twin of the plain function, whose name is
`f._twin`, lets each do so.
"""

import copy
import functools
import inspect
import os
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from tilestitch._front.source import text_of_function


def look_up(module: str, name: str) -> object:
    try:
        return functools.reduce(getattr, name.split("."), sys.modules[module])
    except (KeyError, AttributeError):
        return None


def is_named(jitted: Any) -> bool:
    """Whether the name of its function leads to it."""
    return look_up(jitted.__module__, jitted._name) is jitted


def twin(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """The same function, under another qualified name."""
    if not isinstance(function, types.FunctionType):
        return copy.copy(function)
    code, namespace = function.__code__, function.__globals__
    other = types.FunctionType(code, namespace, None, function.__defaults__, function.__closure__)
    for attribute in ("__kwdefaults__", "__module__", "__name__", "__doc__", "__dict__"):
        setattr(other, attribute, getattr(function, attribute))
    other.__qualname__ = name
    return other


def _functions_in(obj: object) -> Iterator[types.FunctionType]:
    if isinstance(obj, type) and obj.__module__ == "__main__":
        members = [getattr(m, "fget", m) for m in vars(obj).values() if not isinstance(m, type)]
        yield from (function for member in members for function in _functions_in(member))
    elif isinstance(obj, types.FunctionType):
        yield obj
    elif isinstance(obj, types.MethodType):
        yield from _functions_in(obj.__func__)
    elif (wrapped := inspect.getattr_static(obj, "__wrapped__", None)) is not None:
        yield from _functions_in(getattr(obj, "__func__", wrapped))


def sources(jitted: Any) -> dict[str, list[str]]:
    """The text of the notebook cells or the command that it and its helpers may have come from."""
    own = list(_functions_in(jitted.__wrapped__))
    in_main = any(function.__module__ == "__main__" for function in own)
    neighbours = list(vars(sys.modules["__main__"]).values()) if in_main else []
    functions = [*own, *(function for obj in neighbours for function in _functions_in(obj))]
    return {
        function.__code__.co_filename: text_of_function(function)
        for function in functions
        if function.__module__ == "__main__" and not os.path.exists(function.__code__.co_filename)
    }
