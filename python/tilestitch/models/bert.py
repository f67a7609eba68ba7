"""Sentence embeddings from BERT, RoBERTa and XLM-R checkpoints, such as all-MiniLM-L6-v2."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import tilestitch as ts

from ._bert_encoder import ACTIVATIONS, Batch, Norm, Weights, encode
from ._checkpoint import Checkpoint
from ._layers import Array
from ._sentence import read_pipeline
from ._storage import Storage
from ._tokenizer import read_settings, read_tokenizer, shortened

__all__ = ["Bert"]

#: A batch is closed once it has this many tokens: enough to amortise reading the weights.
BATCH_TOKENS = 1024
MODEL_TYPES = ("bert", "roberta", "xlm-roberta")


class Bert:
    """A model by its name on the Hugging Face Hub, or from a folder. Its head is left out."""

    def __init__(self, model: str | Path) -> None:
        checkpoint = Checkpoint(model, MODEL_TYPES, _encoder_name)
        checkpoint.expect(
            is_causal=False,
            is_decoder=False,
            position_embedding_type="absolute",
            quantization_config=None,
        )
        self._hidden = checkpoint.positive("hidden_size", int)
        self._heads = checkpoint.positive("num_attention_heads", int)
        if self._hidden % self._heads:
            raise checkpoint.error(f"{self._heads} heads cannot share hidden_size {self._hidden}")
        self._pipeline = pipeline = read_pipeline(checkpoint)
        settings = read_settings(checkpoint) | pipeline.tokenizer_settings
        context = checkpoint.positive("max_position_embeddings", int)
        self._padding = _read_padding(checkpoint, context)
        if self._padding is not None:
            context -= self._padding + 1
        key = "model_max_length" if "model_max_length" in settings else "max_len"
        limit = checkpoint.positive(key, float, float(context), settings)
        #: Longer texts are cut to this many tokens.
        self.max_tokens = int(min(context, limit))
        self.tokenizer = read_tokenizer(checkpoint, settings, lower_case=pipeline.lower_case)
        side = settings.get("truncation_side") or (self.tokenizer.truncation or {}).get("direction")
        self._keeps_end = side == "left"
        self.tokenizer.enable_truncation(
            self.max_tokens, direction="left" if self._keeps_end else "right"
        )
        self._skipped = 0
        if pipeline.prompt and not pipeline.pools_prompt:
            is_special = self.tokenizer.encode(pipeline.prompt).special_tokens_mask
            self._skipped = len(is_special) - sum(is_special[-1:])  # [SEP] is the text's.
        self._weights = _read_weights(checkpoint)
        self._encode = ts.jit(encode, dynamic={"batch": 0}, static=("heads", "skipped"))

    def embed(self, texts: Sequence[str], progress: Callable[[int], object] | None = None) -> Array:
        """Float32 [texts, hidden]. `progress` is given the number of texts in each batch done."""
        if isinstance(texts, str):
            raise TypeError("embed takes a list of texts, not one string")
        pipeline = self._pipeline
        options = self._heads, pipeline.pooling, self._skipped, pipeline.unit_length
        width = min(self._hidden, pipeline.dimensions or self._hidden)
        vectors = np.empty((len(texts), width), np.float32)
        done = 0
        for batch in _pack(map(self._tokenize, texts), self._padding):
            rows = self._encode(self._weights, batch, *options)
            vectors[done : done + len(rows)] = rows[:, :width]
            done += len(rows)
            if progress:
                progress(len(rows))
        return vectors

    def _tokenize(self, text: str) -> list[int]:
        text = self._pipeline.prompt + text
        text = shortened(self.tokenizer, text, self.max_tokens, keep_end=self._keeps_end)
        return list(self.tokenizer.encode(text).ids)


def _encoder_name(name: str) -> str:
    """A model with a head keeps its encoder under a prefix. Old files have TensorFlow's norms."""
    name = re.sub(r"^(bert|roberta)\.", "", name)
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def _read_padding(checkpoint: Checkpoint, positions: int) -> int | None:
    """The padding token, after which RoBERTa and XLM-R number their positions. None for BERT."""
    if checkpoint.config["model_type"] == "bert":
        return None
    padding = checkpoint.config.get("pad_token_id", 1)
    if type(padding) is not int or not 0 <= padding < positions - 1:
        raise checkpoint.error(f"pad_token_id should be 0 to {positions - 2}, not {padding!r}")
    return padding


def _positions(text: list[int], padding: int | None) -> Iterable[int]:
    if padding is None:
        return range(len(text))
    numbers = itertools.count(padding + 1)
    return (padding if token == padding else next(numbers) for token in text)


def _pack(texts: Iterable[list[int]], padding: int | None) -> Iterator[Batch]:
    tokens: list[int] = []
    positions: list[int] = []
    starts = [0]
    for number, text in enumerate(texts, 1):
        if not text:
            raise ValueError(f"text {number} has no tokens, and this model adds none of its own")
        if len(tokens) >= BATCH_TOKENS:
            yield Batch(np.array(tokens), np.array(positions), np.array(starts))
            tokens, positions, starts = [], [], [0]
        tokens += text
        positions += _positions(text, padding)
        starts.append(len(tokens))
    if tokens:
        yield Batch(np.array(tokens), np.array(positions), np.array(starts))


def _read_weights(checkpoint: Checkpoint) -> Weights:
    size = partial(checkpoint.positive, kind=int)
    layers, hidden = size("num_hidden_layers"), size("hidden_size")
    inner, token_types = size("intermediate_size"), size("type_vocab_size", default=2)
    eps = checkpoint.positive("layer_norm_eps", float, 1e-12)
    activation = checkpoint.config.get("hidden_act") or "gelu"
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        raise checkpoint.error(f"hidden_act = {json.dumps(activation)} is not supported")
    table = partial(checkpoint.linear, layers=1, inputs=hidden)
    dense = partial(checkpoint.linear, layers=layers, bias=True, storage=Storage(packed=True))

    def norm(module: str, count: int) -> Norm:
        weight = checkpoint.vectors(f"{module}.LayerNorm.weight", count, hidden)
        return Norm(weight, checkpoint.vectors(f"{module}.LayerNorm.bias", count, hidden), eps)

    layer = "encoder.layer.{}."
    qkv = {f"{layer}attention.self.{part}": hidden for part in ("query", "key", "value")}
    return Weights(
        words=table({"embeddings.word_embeddings": size("vocab_size")}),
        positions=table({"embeddings.position_embeddings": size("max_position_embeddings")}),
        token_types=table({"embeddings.token_type_embeddings": token_types}),
        embedding_norm=norm("embeddings", 1),
        qkv=dense(qkv, inputs=hidden),
        output=dense({f"{layer}attention.output.dense": hidden}, inputs=hidden),
        attention_norm=norm(f"{layer}attention.output", layers),
        up=dense({f"{layer}intermediate.dense": inner}, inputs=hidden),
        down=dense({f"{layer}output.dense": hidden}, inputs=inner),
        mlp_norm=norm(f"{layer}output", layers),
        activation=activation,
    )
