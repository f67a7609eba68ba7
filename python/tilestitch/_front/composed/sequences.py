"""Lists that change at run time, and builtins over items whose number is known only then."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilestitch._core import CompileError

# What stands for Numba's names.


def itself(x: Any) -> Any:
    return x


def typed_list(items: Any = ()) -> Any:
    return list(items)


def typed_dict(items: Any = ()) -> Any:
    return dict(items)


def empty_list(item_type: Any, allocated: Any = 0) -> Any:
    return []


def empty_dict(key_type: Any, value_type: Any, n_keys: Any = 0) -> Any:
    return {}


# Builtins.


def item_of(items: Any, position: Any) -> Any:
    return items[position]


def as_list(items: Any) -> Any:
    return [item for item in items]  # noqa: C416


def to_list(array: Any) -> Any:
    return [row.tolist() for row in array]


def repeated(items: Any, count: Any) -> Any:
    return [item for _ in range(count) for item in items]


def refill(target: Any, array: Any, is_weak: bool) -> None:
    for row in array:
        target.append(row.item() if is_weak else row)


def as_sorted(items: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    result = list(items)
    result.sort(key=key, reverse=reverse)
    return result


def total(items: Any, /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def product(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def any_holds(items: Any, /) -> bool:
    return any(item for item in items)


def all_hold(items: Any, /) -> bool:
    return all(item for item in items)


def _extreme(items: Any, key: Any, default: Any, *, greatest: bool) -> Any:
    items = items if isinstance(items, list) else as_list(items)
    if len(items) == 0:
        if default:
            return default["default"]
        raise ValueError("min and max need at least one element")
    best = items[0]
    for position in range(1, len(items)):
        item = items[position]
        new, old = (item, best) if key is None else (key(item), key(best))
        if is_less(old, new) if greatest else is_less(new, old):
            best = item
    return best


def least(items: Any, /, *, key: Any = None, **default: Any) -> Any:
    return _extreme(items, key, default, greatest=False)


def greatest(items: Any, /, *, key: Any = None, **default: Any) -> Any:
    return _extreme(items, key, default, greatest=True)


def is_less(a: Any, b: Any) -> Any:
    """`a < b`, also of tuples whose items are known only at run time."""
    if not isinstance(a, tuple | list):
        return a < b
    if not a or not b:
        return len(a) < len(b)
    return is_less(a[1:], b[1:]) if a[0] == b[0] else is_less(a[0], b[0])


def from_iterable(iter: Any, dtype: Any) -> Any:
    return np.array(as_list(iter)).astype(dtype)


# NumPy's functions that join a list. `join` does so along the first axis.


def merge_leading_axes(array: Any) -> Any:
    if array.ndim < 2:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])


def stack(join: Any, arrays: Any, axis: Any = 0) -> Any:
    stacked = join(arrays, stacks=True)
    return stacked if axis == 0 else np.moveaxis(stacked, 0, axis).copy()


def _rank(arrays: Any) -> int:
    if len(arrays) == 0:
        raise ValueError("need at least one array to join")
    return np.ndim(arrays[0])


def concatenate(join: Any, arrays: Any, axis: Any = 0) -> Any:
    if axis is None:
        return join([np.asarray(x).flatten() for x in arrays], stacks=False)
    if axis == 0:
        return join(arrays, stacks=False)
    axis = normalize_axis_index(axis, _rank(arrays))
    turned = [np.swapaxes(x, 0, axis) for x in arrays]
    return np.swapaxes(join(turned, stacks=False), 0, axis).copy()


def hstack(join: Any, arrays: Any) -> Any:
    rank = _rank(arrays)
    return concatenate(join, arrays, int(rank > 1)) if rank else join(arrays, stacks=True)


def vstack(join: Any, arrays: Any) -> Any:
    rank = _rank(arrays)
    joined = join(arrays, stacks=rank < 2)
    return joined if rank else joined[:, None]


def column_stack(join: Any, arrays: Any) -> Any:
    return concatenate(join, arrays, 1) if _rank(arrays) > 1 else vstack(join, arrays).T.copy()


# The methods of a list.


def _positions(items: Any, part: slice) -> Any:
    return np.arange(len(items))[part]


def _get(items: Any, index: Any) -> Any:
    if isinstance(index, slice):
        return [items.get_at(position) for position in _positions(items, index)]
    return items.get_at(items.position(index))


def _set(items: Any, index: Any, item: Any) -> None:
    if isinstance(index, slice):
        raise CompileError("a slice of a list that changes at run time cannot be assigned")
    items.overwrite(items.position(index), item)


def _pop(items: Any, index: Any = None) -> Any:
    if index is None:
        return items.pop_last()
    first = items.position(index)
    item = items.get_at(first)
    for position in range(first + 1, len(items)):
        items.overwrite(position - 1, items.get_at(position))
    items.set_used(len(items) - 1)
    return item


def _delete(items: Any, index: Any) -> None:
    if not isinstance(index, slice):
        _pop(items, index)
        return
    kept = np.ones(len(items), bool)
    kept[index] = False
    _keep(items, np.flatnonzero(kept))


def _keep(items: Any, positions: Any) -> None:
    chosen = [items.get_at(position) for position in positions]
    items.clear()
    items.extend(chosen)


def _insert(items: Any, index: Any, item: Any) -> None:
    count = len(items)
    first = max(int(index) + count, 0) if index < 0 else min(int(index), count)
    items.append(item)
    for position in range(count, first, -1):
        items.overwrite(position, items.get_at(position - 1))
    items.overwrite(first, item)


def _extend(items: Any, more: Any) -> None:
    if hasattr(more, "overwrite"):
        for position in range(len(more)):  # It may be the same list.
            items.append(more.get_at(position))
    else:
        for item in more:
            items.append(item)


def _add_in_place(items: Any, more: Any) -> Any:
    items.extend(more)
    return items


def _repeat_in_place(items: Any, count: Any) -> Any:
    longer = repeated(items, count)
    items.clear()
    return _add_in_place(items, longer)


def _add(first: Any, second: Any) -> Any:
    if not isinstance(first, list) or not isinstance(second, list):
        return NotImplemented
    result = as_list(first)
    result.extend(second)
    return result


def _is_equal(a: Any, b: Any) -> Any:
    if not isinstance(b, list):
        return NotImplemented
    return len(a) == len(b) and all(x == y for x, y in zip(a, b, strict=False))


def _index(items: Any, wanted: Any) -> int:
    for position, item in enumerate(items):
        if item == wanted:
            return position
    raise ValueError("the item is not in the list")


def _leaves(key: Any) -> list[Any]:
    return [x for part in key for x in _leaves(part)] if isinstance(key, tuple | list) else [key]


def _sort(items: Any, *, key: Any = None, reverse: Any = False) -> None:
    """One stable sort for each part of the key, the last first."""
    if len(items) < 2:
        return
    keys = [tuple(_leaves(item if key is None else key(item))) for item in items]
    order = np.arange(len(items))
    order = order[::-1].copy() if reverse else order
    for part in tuple(reversed(range(len(keys[0])))):
        column = np.array([each[part] for each in keys])
        order = order[np.argsort(column[order], kind="stable")]
    _keep(items, order[::-1].copy() if reverse else order)


LIST_METHODS: dict[str, Callable[..., Any]] = {
    "__len__": lambda items: items.used(),
    "__getitem__": _get,
    "__setitem__": _set,
    "__delitem__": _delete,
    "__contains__": lambda items, wanted: any(item == wanted for item in items),
    "__iadd__": _add_in_place,
    "__add__": _add,
    "__radd__": lambda second, first: _add(first, second),
    "__imul__": _repeat_in_place,
    "__mul__": repeated,
    "__rmul__": repeated,
    "__eq__": _is_equal,
    "pop": _pop,
    "insert": _insert,
    "extend": _extend,
    "clear": lambda items: items.set_used(0),
    "copy": as_list,
    "index": _index,
    "count": lambda items, wanted: sum(int(item == wanted) for item in items),
    "remove": lambda items, wanted: _delete(items, _index(items, wanted)),
    "reverse": lambda items: _keep(items, np.arange(len(items))[::-1]),
    "sort": _sort,
}
