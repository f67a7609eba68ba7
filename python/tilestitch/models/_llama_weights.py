"""Reads a decoder's weights, or one rank's share of them."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import tilestitch as ts
from tilestitch._packed import GROUP

from ._checkpoint import Checkpoint
from ._families import Family, Sizes, read_frequencies, read_multipliers
from ._layers import Array, Linear
from ._llama_step import Weights
from ._storage import Storage

LAYER = "model.layers.{}."
ATTENTION, MLP, MIXTURE = f"{LAYER}self_attn.", f"{LAYER}mlp.", f"{LAYER}block_sparse_moe."
#: transformers 5 has its own names for Granite's tensors, and can save a model under them.
PUBLISHED_NAMES = {
    "experts.gate_up_proj": "input_linear.weight",
    "experts.down_proj": "output_linear.weight",
    "router.weight": "router.layer.weight",
}


class Share(NamedTuple):
    """What one rank computes. A query head stays with its KV head. An expert is not divided."""

    kv_heads: range
    inner: range
    vocabulary: range
    experts: range | None


def published_name(name: str) -> str:
    layer, mixture, rest = name.partition(".block_sparse_moe.")
    return layer + mixture + PUBLISHED_NAMES.get(rest, rest)


def share_of(sizes: Sizes, group: ts.dist.Group | None) -> Share:
    rank, ranks = (0, 1) if group is None else (group.rank, group.size)

    def part(count: int, unit: int = 1) -> range:
        units = -(-count // unit)
        return range(count)[units * rank // ranks * unit : units * (rank + 1) // ranks * unit]

    tokens = -(-sizes.vocabulary // ranks)
    return Share(
        part(sizes.kv_heads),
        range(sizes.inner) if sizes.experts else part(sizes.inner, GROUP),
        range(sizes.vocabulary)[rank * tokens :][:tokens],
        part(sizes.experts) if sizes.experts else None,
    )


def read_weights(
    checkpoint: Checkpoint,
    family: Family,
    sizes: Sizes,
    group: ts.dist.Group | None,
    storage: Storage,
) -> Weights:
    # Whatever may be refused comes before the first use of the weights, which downloads them.
    frequencies = read_frequencies(checkpoint, sizes)
    multipliers = read_multipliers(checkpoint, family)
    eps = checkpoint.positive("rms_norm_eps", float, 1e-6)
    layers, hidden = sizes.layers, sizes.hidden
    q, kv = sizes.heads * sizes.dim, sizes.kv_heads * sizes.dim
    share = share_of(sizes, group)
    own_q, own_kv = (
        range(share.kv_heads.start * width, share.kv_heads.stop * width)
        for width in (q // sizes.kv_heads, sizes.dim)
    )
    linear = partial(checkpoint.linear, storage=storage)

    def head_norm(module: str) -> Array | None:
        name = f"{ATTENTION}{module}.weight"
        return checkpoint.vectors(name, layers, sizes.dim) if family.has_head_norms else None

    gate, up, down = _read_mlp(checkpoint, sizes, share, storage)
    embedding, head = _read_embedding_and_head(checkpoint, sizes, share, storage)
    router = None
    if sizes.experts:
        # Never rounded: it is small, and a slightly other score can choose another expert.
        exact = Storage(packed=storage.packed)
        router = linear({f"{MIXTURE}router.layer": sizes.experts}, layers, hidden, storage=exact)
    qkv = {f"{ATTENTION}q_proj": q, f"{ATTENTION}k_proj": kv, f"{ATTENTION}v_proj": kv}
    return Weights(
        frequencies=frequencies,
        eps=eps,
        embedding=embedding,
        attention_norm=checkpoint.vectors(f"{LAYER}input_layernorm.weight", layers, hidden),
        qkv=linear(qkv, layers, hidden, bias=family.has_qkv_bias, rows=[own_q, own_kv, own_kv]),
        query_norm=head_norm("q_norm"),
        key_norm=head_norm("k_norm"),
        output=linear({f"{ATTENTION}o_proj": hidden}, layers, q, columns=own_q),
        mlp_norm=checkpoint.vectors(f"{LAYER}post_attention_layernorm.weight", layers, hidden),
        router=router,
        experts_per_token=sizes.experts_per_token or 1,
        own_experts=share.experts,
        gate=gate,
        up=up,
        down=down,
        final_norm=checkpoint.vectors("model.norm.weight", 1, hidden)[0],
        head=head,
        multipliers=multipliers,
        group=group,
    )


def _read_embedding_and_head(
    checkpoint: Checkpoint, sizes: Sizes, share: Share, storage: Storage
) -> tuple[Linear, Linear | None]:
    # In 4 bits these would cost more accuracy than all the layers.
    storage = replace(storage, bits=storage.bits and 8)
    table = partial(checkpoint.linear, layers=1, inputs=sizes.hidden, storage=storage)
    embedding = table({"model.embed_tokens": sizes.vocabulary})
    is_tied = checkpoint.config.get("tie_word_embeddings", False)
    if not is_tied or checkpoint.differs("lm_head.weight", "model.embed_tokens.weight"):
        return embedding, table({"lm_head": sizes.vocabulary}, rows=[share.vocabulary])
    if len(share.vocabulary) == sizes.vocabulary:
        return embedding, None
    return embedding, table({"model.embed_tokens": sizes.vocabulary}, rows=[share.vocabulary])


def _read_mlp(
    checkpoint: Checkpoint, sizes: Sizes, share: Share, storage: Storage
) -> tuple[Linear, Linear, Linear]:
    """The gate, up and down projections, of the rank's experts if there are any."""
    hidden, inner, own = sizes.hidden, sizes.inner, share.inner
    linear = partial(checkpoint.linear, layers=sizes.layers, storage=storage)
    if sizes.experts is None:
        return (
            linear({f"{MLP}gate_proj": inner}, inputs=hidden, rows=[own]),
            linear({f"{MLP}up_proj": inner}, inputs=hidden, rows=[own]),
            linear({f"{MLP}down_proj": hidden}, inputs=inner, columns=own),
        )
    linear = partial(linear, experts=sizes.experts, own_experts=share.experts)
    gate_then_up = {f"{MIXTURE}input_linear": 2 * inner}
    return (
        linear(gate_then_up, inputs=hidden, rows=[range(inner)]),
        linear(gate_then_up, inputs=hidden, rows=[range(inner, 2 * inner)]),
        linear({f"{MIXTURE}output_linear": hidden}, inputs=inner),
    )
