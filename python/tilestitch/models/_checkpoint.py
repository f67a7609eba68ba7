"""Reads a Hugging Face checkpoint, from a folder or the Hub, and checks what it finds."""

import json
import math
import sys
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import ml_dtypes
import numpy as np
import numpy.typing as npt
import safetensors

from . import _hub
from ._layers import Array, Linear
from ._storage import AS_READ, Storage

Number = TypeVar("Number", int, float)
Unreachable = Literal["raise", "warn", "ignore"]

DTYPES = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
CACHE_LINE = 64
#: Tensors are copied this many elements at a time, so loading needs little beyond the weights.
PIECE = 1 << 20


def aligned_empty(shape: Sequence[int], dtype: npt.DTypeLike) -> Array:
    """Like `np.empty`, but no vector load from a whole row straddles two cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(shape)


class Stored(NamedTuple):
    path: Path
    name: str
    dtype: str
    shape: tuple[int, ...]


class Checkpoint:
    """Files are fetched when first needed, so a refused model costs no download of weights.

    `rename` turns the name that a tensor has in its file into the one by which it is asked for.
    """

    def __init__(
        self, name: str | Path, model_types: Collection[str], rename: Callable[[str], str]
    ) -> None:
        self._rename = rename
        self.name = str(name)
        self.config = self.read_json("config.json")
        found = self.config.get("model_type")
        if not isinstance(found, str) or found not in model_types:
            known = ", ".join(map(repr, model_types))
            raise self.error(f"the architecture {found!r} is not supported, only {known}")

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.name}: {message}")

    def warn(self, message: str) -> None:
        """Blames the line that called into the models."""
        files = (
            Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(sys._getframe())
        )
        depth = len(list(takewhile(lambda file: file.parent == Path(__file__).parent, files)))
        warnings.warn(f"{self.name}: {message}", stacklevel=depth + 1)

    def find(self, file: str, unreachable: Unreachable = "warn") -> Path | None:
        """None if there is no such file. `unreachable` says what to do if that cannot be known."""
        if Path(self.name).is_dir():
            path = Path(self.name, file)
            if path.is_symlink() and not path.exists():
                raise self.error(f"{file} is a link to nothing; download it again")
            return path if path.is_file() else None
        try:
            return _hub.fetch(self.name, file)
        except _hub.UnreachableError as error:
            problem = f"{file} is neither cached nor to be had from the Hub"
            remedy = "run once with the Hub in reach, or name a folder that holds the whole model"
            if unreachable == "raise":
                raise self.error(f"not a folder, and {problem}; {remedy}") from error
            if unreachable == "warn":
                self.warn(f"{problem}. If the model has one, results may differ; {remedy}")
            return None

    def path(self, file: str) -> Path:
        if path := self.find(file, "raise"):
            return path
        if Path(self.name).is_dir():
            raise self.error(f"the folder has no {file}")
        raise self.error(f"not a folder, and the Hub has no {file} for a model of that name")

    def read_json(
        self,
        file: str,
        *,
        optional: bool = False,
        kind: type = dict,
        unreachable: Unreachable = "warn",
    ) -> Any:
        """The file's contents; an optional file that is absent reads as empty."""
        path = self.find(file, unreachable) if optional else self.path(file)
        try:
            contents = json.loads(path.read_bytes()) if path else kind()
        except ValueError as error:
            raise self.error(f"{file} is not valid JSON: {error}") from error
        if not isinstance(contents, kind):
            raise self.error(f"{file} should hold a JSON {'object' if kind is dict else 'array'}")
        return contents

    def positive(
        self,
        key: str,
        kind: type[Number],
        default: Number | None = None,
        section: Mapping[str, Any] | None = None,
    ) -> Number:
        """A number from the configuration, or from one section of it."""
        value = (self.config if section is None else section).get(key)
        if value is None and default is not None:
            return default
        if value is None:
            raise self.error(f"its configuration has no {key}")
        if type(value) not in (int, kind) or not value > 0:
            raise self.error(f"{key} should be a positive {kind.__name__}, not {value!r}")
        return kind(value)

    def section(self, key: str, outer: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """An object within the configuration, or within `outer`. One that is absent is empty."""
        value = (self.config if outer is None else outer).get(key) or {}
        if not isinstance(value, dict):
            raise self.error(f"{key} should be a JSON object, not {value!r}")
        return value

    def expect(self, section: Mapping[str, Any] | None = None, /, **supported: object) -> None:
        """Refuses, by name, a setting that is present with any value but the supported one."""
        settings = self.config if section is None else section
        for key, value in supported.items():
            if settings.get(key) not in (None, value):
                raise self.error(f"{key} = {json.dumps(settings[key])} is not supported")

    def differs(self, name: str, other: str) -> bool:
        """Whether there is a tensor `name` that is not a copy of `other`."""
        if name not in self._tensors:
            return False
        shape = self._describe(other).shape
        ours, theirs = (self._pieces(each, shape, range(shape[0])) for each in (name, other))
        return any(not np.array_equal(a, b) for (_, a), (_, b) in zip(ours, theirs, strict=True))

    def vectors(self, template: str, layers: int, size: int) -> Array:
        """The tensors `template.format(layer)`, as float32 [layers, size]."""
        stack = aligned_empty((layers, size), np.float32)
        for layer in range(layers):
            for rows, piece in self._pieces(template.format(layer), (size,), range(size)):
                stack[layer, rows] = piece
        return stack

    def linear(
        self,
        parts: Mapping[str, int],
        layers: int,
        inputs: int,
        *,
        experts: int | None = None,
        own_experts: range | None = None,
        bias: bool = False,
        storage: Storage = AS_READ,
        rows: Sequence[range] | None = None,
        columns: range | None = None,
    ) -> Linear:
        """Joins projections of one input. `parts` maps a module's name template to its outputs.

        Only `rows`, a range of each part's outputs, and `columns`, of the inputs, are kept. With
        `experts`, each tensor holds so many matrices, and the stack has `own_experts` layer by
        layer.
        """
        rows = [range(outputs) for outputs in parts.values()] if rows is None else rows
        columns = range(inputs) if columns is None else columns
        columns, own = storage.widened(columns, inputs)
        own_experts = range(experts or 1) if own_experts is None else own_experts
        each = len(own_experts)
        names = [f"{part}.weight".format(layer) for part in parts for layer in range(layers)]
        shape = (layers * each, sum(map(len, rows)), len(columns))
        stack = storage.stack(shape, self._common_dtype(names))
        for index in range(layers * each):
            layer, expert = divmod(index, each)
            lead, within = ((experts,), (own_experts[expert],)) if experts else ((), ())
            first = 0
            for (part, outputs), wanted in zip(parts.items(), rows, strict=True):
                name = f"{part}.weight".format(layer)
                for _, piece in self._pieces(name, (*lead, outputs, inputs), wanted, within):
                    stack.put((index,), first, piece[:, columns.start : columns.stop])
                    first += len(piece)
        weight, scale = stack.finish(), getattr(stack, "scale", None)
        biases = [
            self.vectors(f"{part}.bias", layers, outputs)[:, wanted.start : wanted.stop]
            for (part, outputs), wanted in zip(parts.items(), rows, strict=True)
            if bias
        ]
        joined = np.concatenate(biases, axis=1) if bias else None
        return Linear(weight, scale, joined, storage.activations, own)

    @cached_property
    def _tensors(self) -> dict[str, Stored]:
        tensors = {}
        for file in self._weight_files():
            path = self.path(file)
            try:
                with safetensors.safe_open(path, "np") as shard:
                    for name in shard.keys():  # noqa: SIM118 (a shard is not iterable)
                        tensor = shard.get_slice(name)
                        stored = Stored(path, name, tensor.get_dtype(), tuple(tensor.get_shape()))
                        tensors[self._rename(name)] = stored
            except safetensors.SafetensorError as error:
                raise self.error(f"cannot read {file}: {error}") from error
        return tensors

    def _weight_files(self) -> list[str]:
        """As in transformers, the single file wins over an index that was left beside it."""
        file = str(self.config.get("transformers_weights") or "model.safetensors")
        if not file.endswith(".index.json"):
            if self.find(file, "ignore") or not self.find(f"{file}.index.json", "ignore"):
                return [file]
            file += ".index.json"
        return sorted(set(map(str, self.section("weight_map", self.read_json(file)).values())))

    def _describe(self, name: str) -> Stored:
        if name not in self._tensors:
            raise self.error(f"the weights have no tensor {name}")
        if (dtype := self._tensors[name].dtype) not in DTYPES:
            raise self.error(f"{name} has dtype {dtype}; supported are {', '.join(DTYPES)}")
        return self._tensors[name]

    def _common_dtype(self, names: Sequence[str]) -> npt.DTypeLike:
        dtypes = {DTYPES[self._describe(name).dtype] for name in names}
        return dtypes.pop() if len(dtypes) == 1 else np.float32

    def _pieces(
        self, name: str, shape: tuple[int, ...], wanted: range, within: tuple[int, ...] = ()
    ) -> Iterator[tuple[slice, Array]]:
        """The `wanted` rows of `tensor[within]`, a few at a time."""
        path, stored_name, _, found = self._describe(name)
        if found != shape:
            raise self.error(f"{name} is {list(found)} but config.json implies {list(shape)}")
        step = max(1, PIECE // math.prod(shape[len(within) + 1 :]))
        for first in wanted[::step]:
            rows = slice(first, min(first + step, wanted.stop))
            # Closing unmaps the file, whose pages would otherwise double the resident size.
            with safetensors.safe_open(path, "np") as shard:
                yield rows, shard.get_slice(stored_name)[(*within, rows)]
