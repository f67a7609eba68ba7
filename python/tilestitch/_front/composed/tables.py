"""Dicts and sets that change at run time, and constant dicts that are read with run-time keys."""

from collections.abc import Callable
from typing import Any

import numpy as np

FIRST_SIZE = 16
_REMOVED = _EMPTY = -1
_SETS: tuple[type, ...] = (set, frozenset, type({}.keys()), type({}.items()))
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def get(constant: Any, wanted: Any, default: Any = None) -> Any:
    for key, value in constant.items():
        if key == wanted:
            return value
    return default


def look_up(constant: Any, wanted: Any) -> Any:
    for key, value in constant.items():
        if key == wanted:
            return value
    raise KeyError(f"{wanted}")


def as_set(items: Any) -> Any:
    return {item for item in items}  # noqa: C416


def as_dict(items: Any) -> Any:
    return {key: value for key, value in (items.items() if isinstance(items, dict) else items)}  # noqa: C416


def _mixed(code: Any, key: Any, is_integer: Any) -> Any:
    """Equal numbers of any types give the same."""
    if isinstance(is_integer, tuple):
        for part, kind in zip(key, is_integer, strict=True):
            code = _mixed(code, part, kind)
        return code
    number = np.asarray(key).astype(np.int64) if is_integer else np.asarray(key).astype(float) + 0.0
    code = (code ^ np.asarray(number).view(np.uint64)[()]) * _MIXER
    return code ^ code >> np.uint64(32)


def _find(table: Any, key: Any) -> tuple[int, int, int]:
    """The key's entry or `_EMPTY`, its place in the index, and its hash."""
    _, size, index, hashes = table.state()
    kinds = table.has_integer_keys()
    if kinds is None:
        return _EMPTY, 0, 0
    mixed = _mixed(np.uint64(0), key, kinds) * _MIXER
    code = int((mixed ^ mixed >> np.uint64(32)).astype(np.int64)) & 2**62 - 1
    place = code & int(size) - 1
    while True:
        entry = int(index[place])
        if entry == _EMPTY or (hashes[entry] == code and table.key_at(entry) == key):
            return entry, place, code
        place = place + 1 & int(size) - 1


def reindex(table: Any) -> None:
    """Drops the entries that have been removed, and leaves the index at most a quarter full."""
    alive, size, index, hashes = table.state()
    length = FIRST_SIZE
    while length < 4 * int(alive):
        length *= 2
    size[...] = length
    index[:length] = _EMPTY
    kept = 0
    for entry in range(table.used()):
        code = int(hashes[entry])
        if code == _REMOVED:
            continue
        if table.has_integer_keys() is not None:
            table.put_at(kept, table.get_at(entry))
        hashes[kept] = code
        place = code & length - 1
        while index[place] != _EMPTY:
            place = place + 1 & length - 1
        index[place] = kept
        kept += 1
    table.set_used(kept)


def _insert(table: Any, item: Any, place: int, code: int) -> None:
    alive, size, index, hashes = table.state()
    entry = table.used()
    table.put_at(entry, item)
    index[place], hashes[entry] = entry, code
    table.set_used(entry + 1)
    alive[...] = int(alive) + 1
    if 2 * (entry + 1) > int(size):
        reindex(table)


def _remove(table: Any, entry: int) -> None:
    alive, _, _, hashes = table.state()
    hashes[entry] = _REMOVED
    alive[...] = int(alive) - 1


def _entry(table: Any, key: Any) -> int:
    entry = _find(table, key)[0]
    if entry == _EMPTY:
        raise KeyError(f"{key}")
    return entry


def compact(table: Any) -> int:
    """Gives the number of entries, which are then all alive."""
    if int(table.state()[0]) < table.used():
        reindex(table)
    return int(table.used())


def unchanged_count(table: Any, count: int) -> int:
    if int(table.state()[0]) != count or table.used() != count:
        raise RuntimeError("a dict or a set changed size during iteration")
    return count


def _clear(table: Any) -> None:
    table.state()[0][...] = 0
    table.set_used(0)
    reindex(table)


def _pop_last(table: Any) -> Any:
    alive, _, _, hashes = table.state()
    if alive == 0:
        raise KeyError("pop from an empty dict or set")
    if 2 * int(alive) < table.used():
        reindex(table)
    entry = table.used() - 1
    while hashes[entry] == _REMOVED:
        entry -= 1
    _remove(table, entry)
    return table.get_at(entry)


def _set_item(table: Any, key: Any, value: Any) -> None:
    table.admit((key, value))
    entry, place, code = _find(table, key)
    if entry == _EMPTY:
        _insert(table, (key, value), place, code)
    else:
        table.put_at(entry, (table.key_at(entry), value))


def _get_item(table: Any, key: Any, default: Any = None) -> Any:
    entry = _find(table, key)[0]
    return default if entry == _EMPTY else table.get_at(entry)[1]


def _set_default(table: Any, key: Any, default: Any) -> Any:
    if key not in table:
        table[key] = default
    return table[key]


def _pop_item(table: Any, key: Any, *default: Any) -> Any:
    if default and key not in table:
        return default[0]
    entry = _entry(table, key)
    _remove(table, entry)
    return table.get_at(entry)[1]


def _update(table: Any, other: Any) -> None:
    for key, value in other.items() if isinstance(other, dict) else other:
        table[key] = value


def _add(table: Any, key: Any) -> None:
    table.admit(key)
    entry, place, code = _find(table, key)
    if entry == _EMPTY:
        _insert(table, key, place, code)


def _discard(table: Any, key: Any) -> None:
    entry = _find(table, key)[0]
    if entry != _EMPTY:
        _remove(table, entry)


def _add_all(table: Any, others: Any) -> Any:
    for key in others:
        table.add(key)
    return table


def _union(a: Any, b: Any) -> Any:
    return _add_all(as_set(a), b)


def _add_each(table: Any, others: Any) -> None:
    _add_all(table, others)


def _intersection(a: Any, b: Any) -> Any:
    return {key for key in a if key in b}


def _difference(a: Any, b: Any) -> Any:
    return {key for key in a if key not in b}


def _keep_common(table: Any, others: Any) -> Any:
    return _remove_all(table, [key for key in table if key not in others])


def _remove_all(table: Any, others: Any) -> Any:
    for key in list(others):
        table.discard(key)
    return table


def _is_subset(a: Any, b: Any) -> Any:
    return all(key in b for key in a)


def _has_same_keys(a: Any, b: Any) -> Any:
    is_set = isinstance(b, _SETS)
    return (len(a) == len(b) and _is_subset(b, a)) if is_set else NotImplemented


def _has_same_items(a: Any, b: Any) -> Any:
    if not isinstance(b, dict):
        return NotImplemented
    return len(a) == len(b) and all(key in a and a[key] == value for key, value in b.items())


VIEW_METHODS: dict[str, Callable[..., Any]] = {
    "__len__": lambda table: int(table.state()[0]),
    "__contains__": lambda view, wanted: any(member == wanted for member in view),
    "__eq__": lambda a, b: a is b if isinstance(a, type({}.values())) else _has_same_keys(a, b),
}
_COMMON: dict[str, Callable[..., Any]] = {
    **VIEW_METHODS,
    "__contains__": lambda table, key: _find(table, key)[0] != _EMPTY,
}
KEYS_METHODS: dict[str, Callable[..., Any]] = {
    **_COMMON,
    "__eq__": _has_same_keys,
    "isdisjoint": lambda a, b: not any(key in a for key in b),
    **dict.fromkeys(("issubset", "__le__"), _is_subset),
    **dict.fromkeys(("issuperset", "__ge__"), lambda a, b: _is_subset(b, a)),
    **dict.fromkeys(("union", "__or__", "__ror__"), _union),
    **dict.fromkeys(("intersection", "__and__", "__rand__"), _intersection),
    **dict.fromkeys(("difference", "__sub__"), _difference),
}
DICT_METHODS: dict[str, Callable[..., Any]] = {
    **_COMMON,
    "clear": _clear,
    "__getitem__": lambda table, key: table.get_at(_entry(table, key))[1],
    "__setitem__": _set_item,
    "__delitem__": lambda table, key: _remove(table, _entry(table, key)),
    "get": _get_item,
    "setdefault": _set_default,
    "pop": _pop_item,
    "popitem": _pop_last,
    "update": _update,
    "copy": as_dict,
    "__eq__": _has_same_items,
}
SET_METHODS: dict[str, Callable[..., Any]] = {
    **KEYS_METHODS,
    "clear": _clear,
    "add": _add,
    "discard": _discard,
    "remove": lambda table, key: _remove(table, _entry(table, key)),
    "pop": _pop_last,
    "update": _add_each,
    "copy": as_set,
    "__ior__": _add_all,
    "__iand__": _keep_common,
    "__isub__": _remove_all,
}
