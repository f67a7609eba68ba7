"""Sentence embeddings from BERT-architecture checkpoints, such as all-MiniLM-L6-v2."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import tilestitch as ts

from ._bert_encoder import Batch, Norm, Weights, encode
from ._checkpoint import Checkpoint
from ._layers import Array

__all__ = ["Bert"]

#: A batch is closed once it has this many tokens: enough to amortise reading the weights.
BATCH_TOKENS = 1024
POOLING = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}


class Bert:
    """A model by its name on the Hugging Face Hub, or from a folder."""

    def __init__(self, model: str | Path) -> None:
        checkpoint = Checkpoint(model, "bert")
        checkpoint.expect(
            architectures=["BertModel"],
            hidden_act="gelu",
            is_decoder=False,
            position_embedding_type="absolute",
            quantization_config=None,
        )
        self._hidden = checkpoint.positive("hidden_size", int)
        self._heads = checkpoint.positive("num_attention_heads", int)
        if self._hidden % self._heads:
            raise checkpoint.error(f"{self._heads} heads cannot share hidden_size {self._hidden}")
        self._pooling, self._unit_length = _read_modules(checkpoint)
        settings = checkpoint.read_json("sentence_bert_config.json", optional=True)
        context = checkpoint.positive("max_position_embeddings", int)
        #: Longer texts are cut to this many tokens.
        self.max_tokens = min(
            context, checkpoint.positive("max_seq_length", int, context, settings)
        )
        self._lower_case = settings.get("do_lower_case", False)
        self.tokenizer = checkpoint.tokenizer(checkpoint.positive("vocab_size", int))
        self.tokenizer.enable_truncation(self.max_tokens)
        self._weights = _read_weights(checkpoint)
        self._encode = ts.jit(encode, dynamic={"batch": 0}, static=("heads",))

    def embed(self, texts: Sequence[str], progress: Callable[[int], object] | None = None) -> Array:
        """Float32 [texts, hidden]. `progress` is given the number of texts in each batch done."""
        if isinstance(texts, str):
            raise TypeError("embed takes a list of texts, not one string")
        vectors = np.empty((len(texts), self._hidden), np.float32)
        done = 0
        for batch in _pack(map(self._tokenize, texts)):
            rows = self._encode(self._weights, batch, self._heads, self._pooling, self._unit_length)
            vectors[done : done + len(rows)] = rows
            done += len(rows)
            if progress:
                progress(len(rows))
        return vectors

    def _tokenize(self, text: str) -> list[int]:
        text = text.strip()
        return list(self.tokenizer.encode(text.lower() if self._lower_case else text).ids)


def _pack(texts: Iterable[list[int]]) -> Iterator[Batch]:
    tokens: list[int] = []
    positions: list[int] = []
    starts = [0]
    for text in texts:
        if len(tokens) >= BATCH_TOKENS:
            yield Batch(np.array(tokens), np.array(positions), np.array(starts))
            tokens, positions, starts = [], [], [0]
        tokens += text
        positions += range(len(text))
        starts.append(len(tokens))
    if tokens:
        yield Batch(np.array(tokens), np.array(positions), np.array(starts))


def _read_modules(checkpoint: Checkpoint) -> tuple[str, bool]:
    """How sentence-transformers pools the tokens, and whether it then normalises the vector."""
    pooling, unit_length = "mean", False
    for module in checkpoint.read_json("modules.json", optional=True, kind=list):
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            pooling = _read_pooling(checkpoint, f"{module['path']}/config.json")
        elif kind == "Normalize":
            unit_length = True
        elif kind != "Transformer":
            raise checkpoint.error(f"the module {module['type']} is not supported")
    return pooling, unit_length


def _read_pooling(checkpoint: Checkpoint, file: str) -> str:
    config = checkpoint.read_json(file)
    flags = [POOLING.get(key, key) for key in config if "pooling_mode_" in key and config[key]]
    mode = str(config.get("pooling_mode", " and ".join(flags)))
    if mode not in POOLING.values():
        raise checkpoint.error(f"pooling by {mode!r} is not supported, only by 'mean' or 'cls'")
    return mode


def _read_weights(checkpoint: Checkpoint) -> Weights:
    size = partial(checkpoint.positive, kind=int)
    layers, hidden = size("num_hidden_layers"), size("hidden_size")
    inner = size("intermediate_size")
    eps = checkpoint.positive("layer_norm_eps", float, 1e-12)
    table = partial(checkpoint.linear, layers=1, inputs=hidden)
    dense = partial(checkpoint.linear, layers=layers, bias=True)

    def norm(module: str, count: int) -> Norm:
        weight = checkpoint.vectors(f"{module}.LayerNorm.weight", count, hidden)
        return Norm(weight, checkpoint.vectors(f"{module}.LayerNorm.bias", count, hidden), eps)

    layer = "encoder.layer.{}."
    qkv = {f"{layer}attention.self.{part}": hidden for part in ("query", "key", "value")}
    return Weights(
        words=table({"embeddings.word_embeddings": size("vocab_size")}),
        positions=table({"embeddings.position_embeddings": size("max_position_embeddings")}),
        token_types=table({"embeddings.token_type_embeddings": size("type_vocab_size", default=2)}),
        embedding_norm=norm("embeddings", 1),
        qkv=dense(qkv, inputs=hidden),
        output=dense({f"{layer}attention.output.dense": hidden}, inputs=hidden),
        attention_norm=norm(f"{layer}attention.output", layers),
        up=dense({f"{layer}intermediate.dense": inner}, inputs=hidden),
        down=dense({f"{layer}output.dense": hidden}, inputs=inner),
        mlp_norm=norm(f"{layer}output", layers),
    )
