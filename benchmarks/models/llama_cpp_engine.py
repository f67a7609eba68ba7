"""llama.cpp through its C interface, on a GGUF file converted from the same checkpoint."""

import logging
import tempfile

import gguf
import huggingface_hub
import llama_cpp
import numpy as np
import safetensors.torch
import transformers

from .. import timing

MOST_TOKENS = 1024


def tensors_of(name, config, architecture):
    """By llama.cpp's names."""
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    path = huggingface_hub.hf_hub_download(name, "model.safetensors")
    for key, tensor in safetensors.torch.load_file(path).items():
        values = tensor.float().numpy()
        if "q_proj" in key or "k_proj" in key:
            # llama.cpp rotates neighbouring elements; the checkpoint, the two halves of a head.
            half = config.hidden_size // config.num_attention_heads // 2
            values = (
                values.reshape(-1, 2, half, config.hidden_size).swapaxes(1, 2).reshape(values.shape)
            )
        if "input_linear" in key:
            for part, each in zip(("gate", "up"), np.split(values, 2, axis=1), strict=True):
                yield f"blk.{key.split('.')[2]}.ffn_{part}_exps.weight", each
        else:
            yield names.get_name(key, try_suffixes=(".weight",)), values


def kind_of(target, values, weights):
    if values.ndim == 1 or "gate_inp" in target:
        return "F32"
    # llama.cpp's own converter also keeps the head in more bits than Q4_0's.
    return "Q8_0" if weights == "Q4_0" and target == "token_embd.weight" else weights


def write_gguf(name, weights, path):
    config = transformers.AutoConfig.from_pretrained(name)
    is_mixture = config.model_type == "granitemoe"
    architecture = gguf.MODEL_ARCH.GRANITE_MOE if is_mixture else gguf.MODEL_ARCH.LLAMA
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_tokenizer_model("none")  # Prompts arrive as tokens.
    writer.add_vocab_size(config.vocab_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    if is_mixture:
        writer.add_expert_count(config.num_local_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
        writer.add_attention_scale(config.attention_multiplier)
        writer.add_embedding_scale(config.embedding_multiplier)
        writer.add_residual_scale(config.residual_multiplier)
        writer.add_logit_scale(config.logits_scaling)
    for target, values in tensors_of(name, config, architecture):
        kind = gguf.GGMLQuantizationType[kind_of(target, values, weights)]
        writer.add_tensor(
            target, gguf.quants.quantize(np.ascontiguousarray(values), kind), raw_dtype=kind
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaCpp:
    def __init__(self, name, weights):
        logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
        llama_cpp.llama_backend_init()
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/model.gguf"
            write_gguf(name, weights, path)
            options = llama_cpp.llama_model_default_params()
            self.model = llama_cpp.llama_model_load_from_file(path.encode(), options)
        if not self.model:
            raise SystemExit("llama.cpp could not load the converted model")
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(
            llama_cpp.llama_model_get_vocab(self.model)
        )
        self.batch = llama_cpp.llama_batch_init(MOST_TOKENS, 0, 1)
        self.contexts = {}

    def empty_context(self, sequences):
        if sequences not in self.contexts:
            options = llama_cpp.llama_context_default_params()
            options.n_ctx, options.n_seq_max = MOST_TOKENS * sequences, sequences
            options.n_threads = options.n_threads_batch = timing.THREADS
            self.contexts[sequences] = llama_cpp.llama_init_from_model(self.model, options)
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.contexts[sequences]), False)
        return self.contexts[sequences]

    def fill_batch(self, pending, lengths, *, all_logits=False):
        """Returns the row of each sequence's last token."""
        batch, row, last_rows = self.batch, 0, []
        for sequence, (tokens, length) in enumerate(zip(pending, lengths, strict=True)):
            for position, token in enumerate(tokens, length - len(tokens)):
                batch.token[row], batch.pos[row] = token, position
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, sequence
                batch.logits[row] = all_logits or position == length - 1
                row += 1
            last_rows.append(row - 1)
        batch.n_tokens = row
        return last_rows

    def run(self, context, rows):
        """The logits of those rows of the batch."""
        if status := llama_cpp.llama_decode(context, self.batch):
            raise RuntimeError(f"llama_decode returned {status}")
        logits = (llama_cpp.llama_get_logits_ith(context, row) for row in rows)
        return [np.ctypeslib.as_array(x, (self.vocabulary,)) for x in logits]

    def steps(self, prompts, count):
        context, pending = self.empty_context(len(prompts)), prompts
        for done in range(count):
            rows = self.fill_batch(pending, [len(prompt) + done for prompt in prompts])
            tokens = [int(logits.argmax()) for logits in self.run(context, rows)]
            pending = [[token] for token in tokens]
            yield tokens

    def all_logits(self, ids):
        self.fill_batch([ids], [len(ids)], all_logits=True)
        return np.array(self.run(self.empty_context(1), range(len(ids))))
