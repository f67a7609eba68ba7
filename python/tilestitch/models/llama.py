"""Text generation with Llama-architecture checkpoints, such as SmolLM2."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

import tilestitch as ts
from tilestitch._gpu import ordinal_of

from ._batching import Request, Scheduler
from ._chat import ChatTemplate
from ._checkpoint import Checkpoint, aligned_empty
from ._generation import Rules
from ._layers import Array, Linear
from ._llama_step import PAGE, Cache, Weights, step
from ._sampling import Sampling, choose
from ._tokenizer import read_settings, read_tokenizer, shortened

__all__ = ["Llama", "Sampling", "Token"]

GREEDY = Sampling()


class Token(NamedTuple):
    prompt: int  # The index of the prompt that it continues.
    id: int
    last: bool


class Llama:
    """A model by its name on the Hugging Face Hub, or from a folder.

    With a `group`, each rank holds a share of the layers' weights, and all make the same calls.
    A `device` such as "cuda" holds the weights and the cache, and runs the step.
    """

    def __init__(
        self,
        model: str | Path,
        *,
        quantize: Literal["int8"] | None = None,
        group: ts.dist.Group | None = None,
        device: str = "cpu",
    ) -> None:
        self._gpu = None if ordinal_of(device) is None else device
        if self._gpu and group is not None:
            raise ValueError("a model that is sharded among ranks cannot run on a GPU")
        if quantize not in (None, "int8"):
            raise ValueError(f"quantize must be 'int8' or None, not {quantize!r}")
        checkpoint = Checkpoint(model, "llama")
        checkpoint.expect(
            architectures=["LlamaForCausalLM"],
            attention_bias=False,
            hidden_act="silu",
            is_causal=True,
            mlp_bias=False,
            partial_rotary_factor=1,
            quantization_config=None,
            rope_interleaved=False,
            sliding_window=None,
        )
        self._sizes = _read_sizes(checkpoint)
        self._rules = Rules(checkpoint, self._sizes.vocabulary)
        self._warn = checkpoint.warn
        settings = read_settings(checkpoint)
        self._chat = ChatTemplate(checkpoint, settings)
        self.tokenizer = read_tokenizer(checkpoint, settings)
        self.tokenizer.no_truncation()
        self._share = _share_of(self._sizes, group)
        weights = _read_weights(checkpoint, self._sizes, group, int8=quantize == "int8")
        self._weights: Weights = self._placed(replace(weights, on_gpu=bool(self._gpu)))
        #: Each model has its own, so that its sizes stay constants beside another model's.
        self.step = ts.jit(step, dynamic={"batch": 0, "cache": 1})

    def encode(self, prompt: str, *, raw: bool = False) -> list[int]:
        """The prompt's tokens, as a user's message in the chat template unless `raw`."""
        text = prompt if raw else self._chat.render(prompt)
        return list(self.tokenizer.encode(text, add_special_tokens=raw).ids)

    def generate(
        self,
        prompts: Sequence[Sequence[int]],
        *,
        max_tokens: int = 256,
        sampling: Sampling = GREEDY,
        batch_size: int = 16,
        ignore_end: bool = False,
    ) -> Iterator[Token]:
        """Compiles the step, and returns the tokens of all the prompts as they are produced.

        A sequence ends with an end-of-text token (unless `ignore_end`), after `max_tokens`, or
        where the model's context does. The checkpoint's penalty and bans on tokens apply.
        """
        if max_tokens < 1 or batch_size < 1:
            raise ValueError("max_tokens and batch_size must be 1 or more")
        if sampling is GREEDY and self._rules.sampling:
            self._warn(
                f"it asks for sampling ({self._rules.sampling}), but the default is greedy; "
                "give a temperature, which may be 0"
            )
        requests = [self._request(i, prompt, max_tokens) for i, prompt in enumerate(prompts)]
        lengths = [len(prompt) for prompt in prompts]
        scheduler = Scheduler(requests, batch_size, self._sizes.context)
        # Each prompt has its own stream, so its answer does not depend on how it is batched.
        streams = np.random.default_rng(sampling.seed).spawn(len(requests))
        end_tokens = frozenset(() if ignore_end else self._rules.end_tokens)
        cache = self._placed(self._new_cache(scheduler.page_count))

        def run() -> Iterator[Token]:
            while scheduler.busy():
                batch, members = scheduler.next_step()
                rows: Array | ts.cuda.Array = self.step(self._weights, cache, batch)
                if isinstance(rows, ts.cuda.Array):
                    rows = rows.numpy()
                for request, logits in zip(members, rows, strict=True):
                    if request.cached < len(request.tokens):
                        continue  # The rest of its prompt comes in a later step.
                    asked, penalty = lengths[request.index], sampling.repetition_penalty
                    self._rules.apply(logits, request.tokens, asked, penalty)
                    token = choose(logits, sampling, streams[request.index])
                    if group := self._weights.group:
                        token = group.broadcast(token)  # Ranks may have different seeds.
                    request.tokens.append(token)
                    last = token in end_tokens or len(request.tokens) == request.limit
                    if last:
                        scheduler.finish(request)
                    yield Token(request.index, token, last)

        sample, _ = Scheduler([Request(0, [0], 2)], 1, self._sizes.context).next_step()
        self.step.compile(self._weights, cache, sample)
        return run()

    def _refuse_if_huge(self, index: int, prompt: str) -> None:
        """Spares tokenising all of a text that is far beyond the context."""
        context = self._sizes.context
        if len(prompt) > context and prompt != shortened(self.tokenizer, prompt, context):
            raise ValueError(
                f"prompt {index + 1} is far too long; the model takes 1 to {context - 1} tokens"
            )

    def _request(self, index: int, prompt: Sequence[int], max_tokens: int) -> Request:
        context, vocabulary = self._sizes.context, self._sizes.vocabulary
        if not 0 < len(prompt) < context:
            raise ValueError(
                f"prompt {index + 1} has {len(prompt)} tokens; the model takes 1 to {context - 1}"
            )
        if not 0 <= min(prompt) <= max(prompt) < vocabulary:
            raise ValueError(f"prompt {index + 1} has a token outside 0 to {vocabulary - 1}")
        return Request(index, list(prompt), min(len(prompt) + max_tokens, context))

    def _placed(self, item: Any) -> Any:
        """The item, with its arrays on the model's device."""
        if self._gpu and is_dataclass(item) and not isinstance(item, type):
            parts = {field.name: self._placed(getattr(item, field.name)) for field in fields(item)}
            return replace(item, **parts)
        return (
            ts.cuda.array(item, self._gpu) if self._gpu and isinstance(item, np.ndarray) else item
        )

    def _new_cache(self, pages: int) -> Cache:
        lead, dim = (self._sizes.layers, pages, len(self._share.kv_heads)), self._sizes.dim
        keys = aligned_empty((*lead, dim, PAGE), np.float32)
        return Cache(keys, aligned_empty((*lead, PAGE, dim), np.float32))


class _Sizes(NamedTuple):
    layers: int
    hidden: int
    inner: int
    heads: int
    kv_heads: int
    dim: int
    vocabulary: int
    context: int


class _Share(NamedTuple):
    """What one rank computes. A query head stays with its KV head."""

    kv_heads: range
    inner: range
    vocabulary: range


def _share_of(sizes: _Sizes, group: ts.dist.Group | None) -> _Share:
    rank, ranks = (0, 1) if group is None else (group.rank, group.size)

    def part(count: int, unit: int = 1) -> range:
        units = -(-count // unit)
        return range(count)[units * rank // ranks * unit : units * (rank + 1) // ranks * unit]

    tokens = -(-sizes.vocabulary // ranks)
    return _Share(
        part(sizes.kv_heads),
        part(sizes.inner, 16),
        range(sizes.vocabulary)[rank * tokens :][:tokens],
    )


def _read_sizes(checkpoint: Checkpoint) -> _Sizes:
    hidden = checkpoint.positive("hidden_size", int)
    heads = checkpoint.positive("num_attention_heads", int)
    sizes = _Sizes(
        layers=checkpoint.positive("num_hidden_layers", int),
        hidden=hidden,
        inner=checkpoint.positive("intermediate_size", int),
        heads=heads,
        kv_heads=checkpoint.positive("num_key_value_heads", int, heads),
        dim=checkpoint.positive("head_dim", int, hidden // heads),
        vocabulary=checkpoint.positive("vocab_size", int),
        context=checkpoint.positive("max_position_embeddings", int, 2048),
    )
    if heads % sizes.kv_heads:
        raise checkpoint.error(f"{heads} heads cannot share {sizes.kv_heads} key-value heads")
    if sizes.dim % 2:
        raise checkpoint.error(f"rotary embeddings need an even head_dim, not {sizes.dim}")
    return sizes


def _read_frequencies(checkpoint: Checkpoint, sizes: _Sizes) -> Array:
    # The older key wins, as in transformers: users add it to stretch a model's context.
    rope = checkpoint.section("rope_scaling") or checkpoint.section("rope_parameters")
    number = partial(checkpoint.positive, kind=float, section=rope)
    theta = number("rope_theta", default=checkpoint.positive("rope_theta", float, 10000.0))
    frequencies: Array = 1 / theta ** (np.arange(0, sizes.dim, 2) / sizes.dim)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if rope.get("partial_rotary_factor", 1) != 1:
        raise checkpoint.error("partial_rotary_factor is not supported")
    if kind == "linear":
        frequencies /= number("factor")
    elif kind == "llama3":
        # Slow rotations are stretched by the factor, fast ones kept, and those between blended.
        key = "original_max_position_embeddings"
        trained = checkpoint.positive(key, float, number(key, default=float(sizes.context)))
        turns = frequencies * trained / (2 * np.pi)
        kept = np.interp(turns, [number("low_freq_factor"), number("high_freq_factor")], [0, 1])
        frequencies *= kept + (1 - kept) / number("factor")
    elif kind != "default":
        raise checkpoint.error(f"rope_type = {kind!r} is not supported")
    return frequencies.astype(np.float32)


def _read_weights(
    checkpoint: Checkpoint, sizes: _Sizes, group: ts.dist.Group | None, *, int8: bool
) -> Weights:
    # Whatever may be refused comes before the first use of the weights, which downloads them.
    frequencies = _read_frequencies(checkpoint, sizes)
    eps = checkpoint.positive("rms_norm_eps", float, 1e-6)
    layers, hidden, inner = sizes.layers, sizes.hidden, sizes.inner
    q, kv = sizes.heads * sizes.dim, sizes.kv_heads * sizes.dim
    share = _share_of(sizes, group)
    own_q, own_kv = (
        range(share.kv_heads.start * width, share.kv_heads.stop * width)
        for width in (q // sizes.kv_heads, sizes.dim)
    )
    linear = partial(checkpoint.linear, int8=int8)
    layer = "model.layers.{}."
    attention, mlp = f"{layer}self_attn.", f"{layer}mlp."
    qkv = {f"{attention}q_proj": q, f"{attention}k_proj": kv, f"{attention}v_proj": kv}
    embedding = linear({"model.embed_tokens": sizes.vocabulary}, 1, hidden)
    head = None
    is_tied = checkpoint.config.get("tie_word_embeddings", False)
    if not is_tied or checkpoint.differs("lm_head.weight", "model.embed_tokens.weight"):
        head = linear({"lm_head": sizes.vocabulary}, 1, hidden, rows=[share.vocabulary])
    elif group is not None:
        own = np.s_[:, share.vocabulary.start : share.vocabulary.stop]
        head = Linear(
            embedding.weight[own], None if embedding.scale is None else embedding.scale[own]
        )
    return Weights(
        frequencies=frequencies,
        eps=eps,
        embedding=embedding,
        attention_norm=checkpoint.vectors(f"{layer}input_layernorm.weight", layers, hidden),
        qkv=linear(qkv, layers, hidden, rows=[own_q, own_kv, own_kv]),
        output=linear({f"{attention}o_proj": hidden}, layers, q, columns=own_q),
        mlp_norm=checkpoint.vectors(f"{layer}post_attention_layernorm.weight", layers, hidden),
        gate=linear({f"{mlp}gate_proj": inner}, layers, hidden, rows=[share.inner]),
        up=linear({f"{mlp}up_proj": inner}, layers, hidden, rows=[share.inner]),
        down=linear({f"{mlp}down_proj": hidden}, layers, inner, columns=share.inner),
        final_norm=checkpoint.vectors("model.norm.weight", 1, hidden)[0],
        head=head,
        group=group,
    )
