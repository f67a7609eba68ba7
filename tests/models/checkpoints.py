"""Writes tiny random checkpoints in the Hugging Face layout."""

import json

import ml_dtypes
import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

START, END = 256, 257
LLAMA = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": 260,
    "hidden_size": 72,
    "intermediate_size": 100,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 700,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500,
    "tie_word_embeddings": True,
    "eos_token_id": END,
}
QWEN2 = LLAMA | {
    "model_type": "qwen2",
    "architectures": ["Qwen2ForCausalLM"],
    "sliding_window": 4,  # As in the published ones, it is not used.
    "use_sliding_window": False,
}
QWEN3 = QWEN2 | {
    "model_type": "qwen3",
    "architectures": ["Qwen3ForCausalLM"],
    "tie_word_embeddings": False,
}
GRANITE = LLAMA | {
    "model_type": "granitemoe",
    "architectures": ["GraniteMoeForCausalLM"],
    "intermediate_size": 40,
    "num_local_experts": 7,
    "num_experts_per_tok": 3,
    "embedding_multiplier": 3,
    "attention_multiplier": 0.4,
    "residual_multiplier": 0.7,
    "logits_scaling": 2.0,
}
BERT = {
    "model_type": "bert",
    "architectures": ["BertModel"],
    "vocab_size": 260,
    "hidden_size": 48,
    "intermediate_size": 100,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "max_position_embeddings": 200,
    "layer_norm_eps": 1e-12,
}
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %} bot:{% endif %}"
)


def write_json(path, contents):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(contents))


def update_json(path, changes):
    write_json(path, (json.loads(path.read_text()) if path.exists() else {}) | changes)


def rewrite_tensors(folder, change):
    """`change` takes a name and a tensor, and gives them anew."""
    path = folder / "model.safetensors"
    save_file(dict(change(name, t.copy()) for name, t in load_file(path).items()), path)


def write_word_pieces(folder):
    """BERT's kind of tokenizer, with a piece for each letter."""
    letters = "abcdefghijklmnopqrstuvwxyzAé中:"
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = [*special, *letters, *(f"##{letter}" for letter in letters), "the"]
    tokenizer = Tokenizer(models.WordPiece({p: i for i, p in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(special)
    tokenizer.save(str(folder / "tokenizer.json"))
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "BertTokenizer"})


def write_tokenizer(folder):
    """A token for each byte, after a start token."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: i for i, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", START)])
    tokenizer.enable_padding(length=128)  # As published ones do; the models must not heed it.
    tokenizer.save(str(folder / "tokenizer.json"))


def write_checkpoint(folder, config, shapes, dtype, shards):
    """Returns the tensors as float64, after their rounding to `dtype`."""
    rng = np.random.default_rng(0)
    tensors = {}
    for name, shape in shapes.items():
        values = rng.standard_normal(shape) * (shape[-1] ** -0.5 if len(shape) > 1 else 0.2)
        tensors[name] = (values + name.lower().endswith("norm.weight")).astype(dtype)
    if shards == 1:
        save_file(tensors, folder / "model.safetensors")
    else:
        files = {name: f"part{i % shards}.safetensors" for i, name in enumerate(tensors)}
        for file in set(files.values()):
            save_file(
                {name: t for name, t in tensors.items() if files[name] == file}, folder / file
            )
        write_json(folder / "model.safetensors.index.json", {"weight_map": files})
    write_json(folder / "config.json", config)
    write_tokenizer(folder)
    return {name: tensor.astype(np.float64) for name, tensor in tensors.items()}


def write_llama(folder, config=LLAMA, dtype=ml_dtypes.bfloat16, shards=1):
    hidden, inner, vocabulary = (config[f"{k}_size"] for k in ("hidden", "intermediate", "vocab"))
    q, kv = (config[f"num_{k}_heads"] * config["head_dim"] for k in ("attention", "key_value"))
    shapes = {"model.embed_tokens.weight": (vocabulary, hidden), "model.norm.weight": (hidden,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (vocabulary, hidden)
    layer = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (q, hidden),
        "self_attn.k_proj": (kv, hidden),
        "self_attn.v_proj": (kv, hidden),
        "self_attn.o_proj": (hidden, q),
        "post_attention_layernorm": (hidden,),
    }
    if experts := config.get("num_local_experts"):
        layer["block_sparse_moe.router.layer"] = (experts, hidden)
        layer["block_sparse_moe.input_linear"] = (experts, 2 * inner, hidden)
        layer["block_sparse_moe.output_linear"] = (experts, hidden, inner)
    else:
        layer["mlp.gate_proj"] = layer["mlp.up_proj"] = (inner, hidden)
        layer["mlp.down_proj"] = (hidden, inner)
    if config["model_type"] == "qwen3":
        layer["self_attn.q_norm"] = layer["self_attn.k_norm"] = (config["head_dim"],)
    for i in range(config["num_hidden_layers"]):
        at = f"model.layers.{i}"
        shapes |= {f"{at}.{name}.weight": shape for name, shape in layer.items()}
        if config["model_type"] == "qwen2":
            shapes |= {f"{at}.self_attn.{p}_proj.bias": (q if p == "q" else kv,) for p in "qkv"}
    chat = {"chat_template": CHAT_TEMPLATE, "bos_token": {"content": "<s>"}}
    write_json(folder / "tokenizer_config.json", chat)
    return write_checkpoint(folder, config, shapes, dtype, shards)


def write_bert(folder, pooling="mean_tokens", modules=("Transformer", "Pooling", "Normalize")):
    hidden, inner = BERT["hidden_size"], BERT["intermediate_size"]
    tables = {"word": BERT["vocab_size"], "position": 200, "token_type": 2}
    shapes = {f"embeddings.{k}_embeddings.weight": (rows, hidden) for k, rows in tables.items()}
    layer = {f"attention.self.{part}": (hidden, hidden) for part in ("query", "key", "value")} | {
        "attention.output.dense": (hidden, hidden),
        "attention.output.LayerNorm": (hidden,),
        "intermediate.dense": (inner, hidden),
        "output.dense": (hidden, inner),
        "output.LayerNorm": (hidden,),
    }
    biased = {"embeddings.LayerNorm": (hidden,)}
    for i in range(BERT["num_hidden_layers"]):
        biased |= {f"encoder.layer.{i}.{name}": shape for name, shape in layer.items()}
    for name, shape in biased.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    listed = [{"type": f"sentence_transformers.models.{kind}", "path": kind} for kind in modules]
    write_json(folder / "modules.json", listed)
    write_json(folder / "Pooling/config.json", {f"pooling_mode_{pooling}": True})
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 150})
    return write_checkpoint(folder, BERT, shapes, np.float32, 1)
