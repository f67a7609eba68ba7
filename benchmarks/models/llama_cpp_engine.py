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


def write_gguf(name, weights, path):
    config = transformers.AutoConfig.from_pretrained(name)
    writer = gguf.GGUFWriter(path, "llama")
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
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    tensors = safetensors.torch.load_file(
        huggingface_hub.hf_hub_download(name, "model.safetensors")
    )
    for key, tensor in tensors.items():
        values = tensor.float().numpy()
        if "q_proj" in key or "k_proj" in key:
            # llama.cpp rotates neighbouring elements; the checkpoint, the two halves of a head.
            halves = values.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            values = halves.swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType[weights if values.ndim == 2 else "F32"]
        target = names.get_name(key, try_suffixes=(".weight",))
        writer.add_tensor(target, gguf.quants.quantize(values, kind), raw_dtype=kind)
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

    def fill_batch(self, pending, lengths):
        """Returns the row of each sequence's last token."""
        batch, row, last_rows = self.batch, 0, []
        for sequence, (tokens, length) in enumerate(zip(pending, lengths, strict=True)):
            for position, token in enumerate(tokens, length - len(tokens)):
                batch.token[row], batch.pos[row] = token, position
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, sequence
                batch.logits[row] = position == length - 1
                row += 1
            last_rows.append(row - 1)
        batch.n_tokens = row
        return last_rows

    def steps(self, prompts, count):
        context, pending = self.empty_context(len(prompts)), prompts
        for done in range(count):
            rows = self.fill_batch(pending, [len(prompt) + done for prompt in prompts])
            if status := llama_cpp.llama_decode(context, self.batch):
                raise SystemExit(f"llama_decode returned {status}")
            logits = (llama_cpp.llama_get_logits_ith(context, row) for row in rows)
            tokens = [int(np.ctypeslib.as_array(x, (self.vocabulary,)).argmax()) for x in logits]
            pending = [[token] for token in tokens]
            yield tokens
