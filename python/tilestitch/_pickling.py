"""What a jitted function needs in order to be pickled.

`pickle` sends a function by its name, which a decorator has given to the jitted one. `cloudpickle`,
as in joblib, sends a function of `__main__` by value. A twin of the plain function, whose name is
`f._twin`, lets each do so.
"""

import copy
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from tilestitch._front import source
from tilestitch._front.libraries import is_generated, is_library
from tilestitch._ranks import failed_calls

Sources = dict[str, tuple[str, list[str]]]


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


def sources(function: object) -> Sources:
    """The text of the function and its helpers, for a process that cannot read their files."""
    found: Sources = {}
    for part in failed_calls._reachable(function):
        if isinstance(part, types.FunctionType) and _may_go_by_value(part):
            text = source.file_of(part), source.text_of_function(part)
            found |= {source.signature_of(code): text for code in source.codes_in(part.__code__)}
    return found


def _may_go_by_value(function: types.FunctionType) -> bool:
    is_local = function.__module__ == "__main__" or "<" in function.__code__.co_qualname
    return is_local and not is_library(function) and not is_generated(function)
