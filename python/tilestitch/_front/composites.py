"""Entries for the composite functions, which are written in C++, in `src/composite`."""

import functools
import itertools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tilestitch import _core
from tilestitch._core import CompileError, Kind
from tilestitch._front import tree
from tilestitch._front.session import NeedsConstantError, current
from tilestitch._front.table import FUNCTIONS, METHODS, Entry, dtype_of
from tilestitch._front.traced import Number, Traced, contains_traced, value_of, wrap

_LONGEST_SEQUENCE = 32
"""A longer list of constants goes in as one array."""
_GIVE_LISTS = ("np.array_split", "np.hsplit", "np.vsplit", "np.dsplit")
_GIVE_NAMED_TUPLES = (
    *("np.unique_all", "np.unique_counts", "np.unique_inverse"),
    *("np.linalg.slogdet", "np.linalg.qr", "np.linalg.eigh", "np.linalg.svd"),
    "np.linalg.eig",
)
_SCIPY_MODULES = ("scipy.special", "scipy.linalg")

OF_SCIPY: dict[str, Entry] = {}


def _object(given: Any, parameter: str = "") -> Any:
    if isinstance(given, str) and parameter == "dtype":
        return dtype_of(given)
    if given is None or isinstance(given, str):
        return given
    if isinstance(given, Traced | Number):
        return value_of(given)
    if not isinstance(given, list | tuple | range):
        return dtype_of(given)
    is_long = len(given) > _LONGEST_SEQUENCE and not contains_traced(given)
    return value_of(given) if is_long else list(map(_object, given))


def _is_python_number(obj: object) -> bool:
    return isinstance(obj, Traced) and obj.value.kind is Kind.Weak


def _caller(name: str, parameters: str, callee: Any = None) -> Callable[..., Any]:
    names = [parameter.partition("=")[0] for parameter in parameters.split(", ")]

    def call(*args: Any, **kwargs: Any) -> Any:
        positional = list(map(_object, args, itertools.chain(names, itertools.repeat(""))))
        keywords = {key: _object(value, key) for key, value in kwargs.items()}
        try:
            result: Any = _core.call_named(current().flow, name, positional, keywords)
        except CompileError as error:
            if any(_is_python_number(leaf) for leaf in tree.leaves((args, kwargs))):
                error.__class__ = NeedsConstantError  # Unrolling a loop may give it a value.
            raise
        if name in _GIVE_NAMED_TUPLES and isinstance(result, tuple):
            return type(callee([[1]]))(*map(wrap, result))
        return list(result) if name in _GIVE_LISTS else result

    return call


for _name, (_topic, _parameters) in _core.composites().items():
    if _name.startswith("."):
        METHODS[_name[1:]] = Entry(_name, _topic, _caller(_name, _parameters), also_constants=True)
    elif _name.startswith("scipy."):
        OF_SCIPY[_name] = Entry(_name, _topic, _caller(_name, _parameters), also_constants=True)
    else:
        try:
            _callee = operator.attrgetter(_name.removeprefix("np."))(np)
        except AttributeError:
            continue  # This release of NumPy lacks it.
        FUNCTIONS[_callee] = Entry(
            _name, _topic, _caller(_name, _parameters, _callee), also_constants=False
        )


def entry_of_scipy(callee: object) -> Entry | None:
    """SciPy is never imported here, so its functions are looked for only once the user has."""
    for name in _SCIPY_MODULES:
        module = sys.modules.get(name)
        if module and (entry := _entries_of(name, module).get(id(callee))):
            return entry
    return None


@functools.cache
def _entries_of(home: str, module: object) -> dict[int, Entry]:
    found = (
        (getattr(module, name.removeprefix(f"{home}."), None), e) for name, e in OF_SCIPY.items()
    )
    return {id(function): entry for function, entry in found if function}
