"""The models as their papers give them: one whole sequence, dense attention, float64, no cache."""

import math

import numpy as np


def attention(q, k, v, causal):
    """Each is [tokens, heads, dim]."""
    scores = np.einsum("ihd,jhd->hij", q, k) / math.sqrt(q.shape[2])
    if causal:
        scores = np.where(np.tri(len(q), dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    weights /= weights.sum(axis=2, keepdims=True)
    return np.einsum("hij,jhd->ihd", weights, v).reshape(len(q), -1)


def rope_frequency(config, pair):
    rope = config.get("rope_parameters", config)
    frequency = rope["rope_theta"] ** (-2 * pair / config["head_dim"])
    if rope.get("rope_type") == "linear":
        return frequency / rope["factor"]
    if rope.get("rope_type") == "llama3":
        turns = rope["original_max_position_embeddings"] / (2 * math.pi / frequency)
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        smooth = min(1, max(0, (turns - low) / (high - low)))
        return (1 - smooth) * frequency / rope["factor"] + smooth * frequency
    return frequency


def llama_logits(config, tensors, tokens):
    """[tokens, vocabulary]."""
    dim = config["head_dim"]
    group = config["num_attention_heads"] // config["num_key_value_heads"]
    frequencies = [rope_frequency(config, pair) for pair in range(dim // 2)]
    turn = np.exp(1j * np.outer(np.arange(len(tokens)), frequencies))[:, None]

    def linear(x, name):
        return x @ tensors[f"{name}.weight"].T

    def norm(x, name):
        scale = np.sqrt((x**2).mean(axis=1, keepdims=True) + config["rms_norm_eps"])
        return x / scale * tensors[f"{name}.weight"]

    def rope(x):
        turned = (x[..., : dim // 2] + 1j * x[..., dim // 2 :]) * turn
        return np.concatenate([turned.real, turned.imag], axis=2)

    x = tensors["model.embed_tokens.weight"][tokens]
    for i in range(config["num_hidden_layers"]):
        at = f"model.layers.{i}"
        h = norm(x, f"{at}.input_layernorm")
        q, k, v = (linear(h, f"{at}.self_attn.{p}_proj").reshape(len(x), -1, dim) for p in "qkv")
        h = attention(rope(q), rope(k).repeat(group, 1), v.repeat(group, 1), causal=True)
        x = x + linear(h, f"{at}.self_attn.o_proj")
        h = norm(x, f"{at}.post_attention_layernorm")
        gate, up = linear(h, f"{at}.mlp.gate_proj"), linear(h, f"{at}.mlp.up_proj")
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{at}.mlp.down_proj")
    head = "model.embed_tokens" if config["tie_word_embeddings"] else "lm_head"
    return linear(norm(x, "model.norm"), head)


def bert_states(config, tensors, tokens):
    """[tokens, hidden]."""

    def linear(x, name):
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def norm(x, name):
        x = x - x.mean(axis=1, keepdims=True)
        x = x / np.sqrt(x.var(axis=1, keepdims=True) + config["layer_norm_eps"])
        return x * tensors[f"{name}.LayerNorm.weight"] + tensors[f"{name}.LayerNorm.bias"]

    rows = {"word": tokens, "position": slice(len(tokens)), "token_type": 0}
    x = sum(tensors[f"embeddings.{kind}_embeddings.weight"][at] for kind, at in rows.items())
    x = norm(x, "embeddings")
    split = (len(tokens), config["num_attention_heads"], -1)
    for i in range(config["num_hidden_layers"]):
        at = f"encoder.layer.{i}"
        qkv = (linear(x, f"{at}.attention.self.{p}") for p in ("query", "key", "value"))
        h = attention(*(part.reshape(split) for part in qkv), causal=False)
        x = norm(x + linear(h, f"{at}.attention.output.dense"), f"{at}.attention.output")
        h = linear(x, f"{at}.intermediate.dense")
        h = h * (1 + np.vectorize(math.erf)(h / math.sqrt(2))) / 2
        x = norm(x + linear(h, f"{at}.output.dense"), f"{at}.output")
    return x
