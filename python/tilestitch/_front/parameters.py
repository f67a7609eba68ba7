"""A jitted function's parameters: binding them, and which of their parts are compiled in."""

import inspect
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

Dynamic = Mapping[str, int | Sequence[int] | bool] | bool | None
Path = tuple[str, ...]
"""A parameter's name, and then the fields, keys and positions that lead to a part of it."""


def binder_for(signature: inspect.Signature, name: str) -> Callable[..., tuple[object, ...]]:
    """A function of that signature that returns its arguments, as fast as Python can bind them."""
    parameters = list(signature.parameters.values())
    bare = inspect.Signature([inspect.Parameter(p.name, p.kind) for p in parameters])
    # `inspect.Parameter` admits only identifiers, so the text holds nothing else of the user's.
    names = "".join(f"{p.name}, " for p in parameters)
    binder: Any = eval(f"lambda {str(bare)[1:-1]}: ({names})", {})
    optional = [p for p in parameters if p.default is not p.empty]
    binder.__defaults__ = tuple(p.default for p in optional if p.kind != p.KEYWORD_ONLY)
    binder.__kwdefaults__ = {p.name: p.default for p in optional if p.kind == p.KEYWORD_ONLY}
    binder.__qualname__ = name
    return binder  # type: ignore[no-any-return]


def _parse_path(text: object) -> Path:
    if not isinstance(text, str):
        raise TypeError(f"`dynamic` and `static` take the names of parameters, not {text!r}")
    return tuple(re.findall(r"""[^.\[\]'"]+""", text)) or ("",)


def _parse_axes(name: str, axes: Any) -> tuple[int, ...] | None:
    """None stands for every axis."""
    if isinstance(axes, bool):
        return None if axes else ()
    try:
        return tuple(map(operator.index, axes if isinstance(axes, Iterable) else [axes]))
    except TypeError:
        raise TypeError(f"dynamic[{name!r}] must be an axis or a tuple of axes: {axes!r}") from None


def _covers(named: Path, path: Path) -> bool:
    return path[: len(named)] == named


class Specialisation:
    """Decides which axes and scalars are constants of a compilation."""

    def __init__(
        self, signature: inspect.Signature, dynamic: Dynamic, static: str | Iterable[str]
    ) -> None:
        if dynamic is None or isinstance(dynamic, bool):
            dynamic = dict.fromkeys(signature.parameters if dynamic else (), True)
        if not isinstance(dynamic, Mapping):
            raise TypeError(f'dynamic must be True or a dict such as {{"x": 0}}, not {dynamic!r}')
        self._dynamic = {
            _parse_path(name): _parse_axes(name, axes) for name, axes in dynamic.items()
        }
        self._static = [_parse_path(n) for n in ([static] if isinstance(static, str) else static)]
        self.held: frozenset[Path] = frozenset()
        """The scalars that have turned out to be needed as constants."""
        self.scalars: set[Path] = set()
        """All that have been run-time values."""
        self._lengths_seen: dict[tuple[Path, int], list[int | None]] = {}
        for path in (*self._dynamic, *self._static):
            if path[0] not in signature.parameters:
                raise TypeError(
                    f"`dynamic` or `static` names {path[0]!r}, but the parameters are "
                    f"{', '.join(signature.parameters) or 'none'}"
                )

    def check_names(self, paths: set[Path]) -> None:
        """Raises unless each name is one of these parts of the arguments."""
        for path in (*self._dynamic, *self._static):
            if path not in paths:
                raise TypeError(
                    f"`dynamic` or `static` names {'.'.join(path)!r}, but the argument "
                    f"{path[0]} has no such part"
                )

    def forget_lengths(self) -> bool:
        """Makes constant again the axes that were seen to change. False if there are none."""
        seen, self._lengths_seen = self._lengths_seen, {}
        return any(None in shape for shape in seen.values())

    def is_guessed(self, path: Path, rank: int) -> bool:
        """Whether an axis of the array has been seen to change, and is not named dynamic."""
        named = self._named_axes(path, rank)
        seen = self._lengths_seen.get((path, rank), ())
        return any(length is None and axis not in named for axis, length in enumerate(seen))

    def hold_constant(self, paths: Iterable[Path]) -> None:
        self.held = self.held.union(paths)

    def is_static(self, path: Path) -> bool:
        return path in self.held or any(_covers(named, path) for named in self._static)

    def shape(self, path: Path, lengths: Sequence[int]) -> list[int | None]:
        """The lengths, with None for each axis that is named dynamic or has been seen to change."""
        if path in self._static:
            raise TypeError(f"`static` names {'.'.join(path)!r}, which is an array, not a scalar")
        rank = len(lengths)
        seen = self._lengths_seen.get((path, rank), lengths)
        shape = [now if now == before else None for now, before in zip(lengths, seen, strict=True)]
        self._lengths_seen[path, rank] = list(shape)
        for axis in self._named_axes(path, rank):
            shape[axis] = None
        return shape

    def _named_axes(self, path: Path, rank: int) -> set[int]:
        found = set()
        for named, axes in self._dynamic.items():
            if not _covers(named, path):
                continue
            for axis in range(rank) if axes is None else axes:
                if -rank <= axis < rank:
                    found.add(axis % rank)
                elif named == path:
                    raise TypeError(
                        f"`dynamic` names axis {axis} of {'.'.join(path)}, which has {rank} axes"
                    )
        return found
