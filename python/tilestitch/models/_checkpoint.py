"""Reads a Hugging Face checkpoint, from a folder or the Hub, and checks what it finds."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
import ml_dtypes
import numpy as np
import numpy.typing as npt
import safetensors
import tokenizers
from huggingface_hub import errors as hub_errors

import tilestitch as ts

from ._layers import Array, Linear

Number = TypeVar("Number", int, float)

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


def quantize_rows(rows: Array) -> tuple[Array, Array]:
    """Symmetric int8 values, and for each row the scale that restores it."""
    rows = rows.astype(np.float32)
    scale = np.maximum(np.abs(rows).max(axis=1) / 127, np.finfo(np.float32).tiny)
    return np.rint(rows / scale[:, None]).astype(np.int8), scale


class Checkpoint:
    """Files are fetched when first needed, so a refused model costs no download of weights."""

    def __init__(self, name: str | Path, model_type: str) -> None:
        self.name = str(name)
        self.config = self.read_json("config.json")
        if (found := self.config.get("model_type")) != model_type:
            raise self.error(f"the architecture {found!r} is not supported; use a {model_type!r}")

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.name}: {message}")

    def find(self, file: str) -> Path | None:
        if Path(self.name).is_dir():
            path = Path(self.name, file)
            return path if path.is_file() else None
        try:
            return Path(huggingface_hub.hf_hub_download(self.name, file))
        except hub_errors.GatedRepoError as error:
            raise self.error("access is gated; accept its terms and set HF_TOKEN") from error
        except (hub_errors.HFValidationError, hub_errors.RepositoryNotFoundError) as error:
            raise self.error("no such folder, and no such model on the Hugging Face Hub") from error
        except hub_errors.EntryNotFoundError:
            return None

    def path(self, file: str) -> Path:
        if path := self.find(file):
            return path
        if Path(self.name).is_dir():
            raise self.error(f"the folder has no {file}")
        raise self.error(f"not a folder, and {file} is neither cached nor to be had from the Hub")

    def read_json(self, file: str, *, optional: bool = False, kind: type = dict) -> Any:
        """The file's contents; an optional file that is absent reads as empty."""
        path = self.find(file) if optional else self.path(file)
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

    def expect(self, **supported: object) -> None:
        """Refuses, by name, a setting that is present with any value but the supported one."""
        for key, value in supported.items():
            if self.config.get(key) not in (None, value):
                raise self.error(f"{key} = {json.dumps(self.config[key])} is not supported")

    def tokenizer(self, vocabulary: int) -> Any:
        path = self.path("tokenizer.json")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing more specific.
            raise self.error(f"cannot read tokenizer.json: {error}") from error
        if (size := tokenizer.get_vocab_size()) > vocabulary:
            raise self.error(f"the tokenizer has {size} tokens but vocab_size is {vocabulary}")
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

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
        bias: bool = False,
        int8: bool = False,
        stream: bool = False,
        rows: Sequence[range] | None = None,
        columns: range | None = None,
    ) -> Linear:
        """Joins projections of one input. `parts` maps a module's name template to its outputs.

        Only `rows`, a range of each part's outputs, and `columns`, of the inputs, are kept.
        """
        rows = [range(outputs) for outputs in parts.values()] if rows is None else rows
        columns = range(inputs) if columns is None else columns
        kept = np.s_[:, columns.start : columns.stop]
        shape = (layers, sum(map(len, rows)))
        names = [f"{part}.weight".format(layer) for part in parts for layer in range(layers)]
        weight = np.empty((*shape, len(columns)), np.int8 if int8 else self._common_dtype(names))
        scale = np.empty(shape, np.float32) if int8 else None
        for layer in range(layers):
            first = 0
            for (part, outputs), wanted in zip(parts.items(), rows, strict=True):
                name = f"{part}.weight".format(layer)
                for _, piece in self._pieces(name, (outputs, inputs), wanted):
                    at = layer, slice(first, first + len(piece))
                    if scale is not None:
                        piece, scale[at] = quantize_rows(piece)
                    weight[at] = piece[kept]
                    first += len(piece)
        weight = ts.constant(weight, stream=stream)
        if not bias:
            return Linear(weight, scale)
        biases = [self.vectors(f"{part}.bias", layers, size) for part, size in parts.items()]
        return Linear(weight, scale, np.concatenate(biases, axis=1))

    @cached_property
    def _tensors(self) -> dict[str, tuple[Path, str, tuple[int, ...]]]:
        """Each tensor's file, dtype and shape."""
        index = self.read_json("model.safetensors.index.json", optional=True)
        tensors = {}
        for file in sorted(set(index.get("weight_map", {}).values())) or ["model.safetensors"]:
            path = self.path(file)
            try:
                with safetensors.safe_open(path, "np") as shard:
                    for name in shard.keys():  # noqa: SIM118 (a shard is not iterable)
                        tensor = shard.get_slice(name)
                        tensors[name] = path, tensor.get_dtype(), tuple(tensor.get_shape())
            except safetensors.SafetensorError as error:
                raise self.error(f"cannot read {file}: {error}") from error
        return tensors

    def _describe(self, name: str) -> tuple[Path, npt.DTypeLike, tuple[int, ...]]:
        if name not in self._tensors:
            raise self.error(f"the weights have no tensor {name}")
        path, dtype, shape = self._tensors[name]
        if dtype not in DTYPES:
            raise self.error(f"{name} has dtype {dtype}; supported are {', '.join(DTYPES)}")
        return path, DTYPES[dtype], shape

    def _common_dtype(self, names: Sequence[str]) -> npt.DTypeLike:
        dtypes = {self._describe(name)[1] for name in names}
        return dtypes.pop() if len(dtypes) == 1 else np.float32

    def _pieces(
        self, name: str, shape: tuple[int, ...], wanted: range
    ) -> Iterator[tuple[slice, Array]]:
        path, _, found = self._describe(name)
        if found != shape:
            raise self.error(f"{name} is {list(found)} but config.json implies {list(shape)}")
        step = max(1, PIECE // math.prod(shape[1:]))
        for first in wanted[::step]:
            rows = slice(first, min(first + step, wanted.stop))
            # Closing unmaps the file, whose pages would otherwise double the resident size.
            with safetensors.safe_open(path, "np") as shard:
                yield rows, shard.get_slice(name)[rows]
