"""What a decoder's `config.json` says: its sizes, and how its family differs from Llama."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ._checkpoint import Checkpoint
from ._layers import Array
from ._llama_step import Multipliers


@dataclass(frozen=True)
class Family:
    architecture: str
    #: Settings that this family's model reads, each with the one value that is supported.
    supported: Mapping[str, object]
    #: Sizes that a configuration may leave out, where they are not Llama's.
    defaults: Mapping[str, int] = field(default_factory=dict)
    has_qkv_bias: bool = False
    has_head_norms: bool = False  # Each head's queries and keys are normalised.
    has_experts: bool = False
    has_multipliers: bool = False


#: By `model_type`. Qwen's configurations give a `sliding_window` even where they do not use it.
FAMILIES = {
    "llama": Family(
        "LlamaForCausalLM", {"attention_bias": False, "mlp_bias": False, "sliding_window": None}
    ),
    "qwen2": Family(
        "Qwen2ForCausalLM",
        {"use_sliding_window": False},
        defaults={"max_position_embeddings": 32768},
        has_qkv_bias=True,
    ),
    "qwen3": Family(
        "Qwen3ForCausalLM",
        {"attention_bias": False, "use_sliding_window": False},
        defaults={"max_position_embeddings": 32768, "head_dim": 128},
        has_head_norms=True,
    ),
    "granitemoe": Family(
        "GraniteMoeForCausalLM",
        {"attention_bias": False, "sliding_window": None},
        defaults={"num_local_experts": 8, "num_experts_per_tok": 2},
        has_experts=True,
        has_multipliers=True,
    ),
}


class Sizes(NamedTuple):
    layers: int
    hidden: int
    inner: int  # Of the MLP, or of one expert.
    heads: int
    kv_heads: int
    dim: int
    vocabulary: int
    context: int
    experts: int | None
    experts_per_token: int | None


def read_family(checkpoint: Checkpoint) -> Family:
    """Refuses the settings under which the model would compute something else than we do."""
    family = FAMILIES[checkpoint.config["model_type"]]
    checkpoint.expect(
        architectures=[family.architecture],
        hidden_act="silu",
        is_causal=True,
        partial_rotary_factor=1,
        quantization_config=None,
        rope_interleaved=False,
        **family.supported,
    )
    checkpoint.expect(
        layer_types=["full_attention"] * checkpoint.positive("num_hidden_layers", int)
    )
    return family


def read_sizes(checkpoint: Checkpoint, family: Family) -> Sizes:
    def size(key: str, default: int | None = None) -> int:
        return checkpoint.positive(key, int, family.defaults.get(key, default))

    hidden, heads = size("hidden_size"), size("num_attention_heads")
    experts = per_token = None
    if family.has_experts:
        experts, per_token = size("num_local_experts"), size("num_experts_per_tok")
        if per_token > experts:
            raise checkpoint.error(
                f"num_experts_per_tok is {per_token}, but there are only {experts} experts"
            )
    sizes = Sizes(
        layers=size("num_hidden_layers"),
        hidden=hidden,
        inner=size("intermediate_size"),
        heads=heads,
        kv_heads=size("num_key_value_heads", heads),
        dim=size("head_dim", hidden // heads),
        vocabulary=size("vocab_size"),
        context=size("max_position_embeddings", 2048),
        experts=experts,
        experts_per_token=per_token,
    )
    if heads % sizes.kv_heads:
        raise checkpoint.error(f"{heads} heads cannot share {sizes.kv_heads} key-value heads")
    if sizes.dim % 2:
        raise checkpoint.error(f"rotary embeddings need an even head_dim, not {sizes.dim}")
    return sizes


def read_multipliers(checkpoint: Checkpoint, family: Family) -> Multipliers:
    if not family.has_multipliers:
        return Multipliers()
    number = partial(checkpoint.positive, kind=float, default=1.0)
    return Multipliers(
        embedding=number("embedding_multiplier"),
        attention=number("attention_multiplier"),
        residual=number("residual_multiplier"),
        logits=1 / number("logits_scaling"),
    )


def read_frequencies(checkpoint: Checkpoint, sizes: Sizes) -> Array:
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
