"""MiniLM on texts of 8 to 256 tokens. The peers get batches sorted by length, to pad little."""

from functools import partial
from itertools import pairwise

import huggingface_hub
import numpy as np
import torch
import transformers

from tilestitch.models.bert import Bert

from .. import timing
from . import corpus
from .report import report

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS = 256
PEER_BATCH = 8


def make_texts(tokenizer):
    lengths = np.exp(np.random.default_rng(0).uniform(np.log(6), np.log(254), TEXTS)).astype(int)
    text = " ".join(corpus.words()[: lengths.sum() + 1])
    offsets = tokenizer(text, return_offsets_mapping=True, verbose=False)["offset_mapping"]
    cuts = np.cumsum([1, *lengths])  # Token 0 is [CLS].
    return [text[offsets[a][0] : offsets[b][0]] for a, b in pairwise(cuts)]


def embed_padded(forward, tokenizer, texts):
    rows = tokenizer(texts, truncation=True, max_length=256)["input_ids"]
    order = np.argsort([len(row) for row in rows])
    sums = []
    for first in range(0, len(rows), PEER_BATCH):
        batch = [rows[i] for i in order[first : first + PEER_BATCH]]
        ids = np.array([row + [0] * (len(batch[-1]) - len(row)) for row in batch])
        mask = (ids != 0).astype(np.int64)
        states = forward(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
        sums.append(np.einsum("bt,bth->bh", mask.astype(np.float32), states))
    vectors = np.concatenate(sums)[np.argsort(order)]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def transformers_forward():
    model = transformers.AutoModel.from_pretrained(MODEL, add_pooling_layer=False)

    @torch.inference_mode()
    def forward(**inputs):
        return model(**{k: torch.from_numpy(v) for k, v in inputs.items()})[0].numpy()

    return forward


def onnx_forward():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = timing.THREADS
    path = huggingface_hub.hf_hub_download(ONNX_MODEL, "onnx/model.onnx")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda **inputs: session.run(None, inputs)[0]


def embed(peers, rounds):
    model, tokenizer = Bert(MODEL), transformers.AutoTokenizer.from_pretrained(MODEL)
    texts = make_texts(tokenizer)
    reference = partial(embed_padded, transformers_forward(), tokenizer, texts)
    rivals = {"Tilestitch": partial(model.embed, texts)}
    if "onnxruntime" in peers:
        rivals["ONNX Runtime"] = partial(embed_padded, onnx_forward(), tokenizer, texts)
    want = reference()
    for name, call in rivals.items():
        if not (cosine := (call() * want).sum(axis=1).min()) > 0.9999:
            raise SystemExit(f"{name}: a cosine to the vectors of transformers is only {cosine}")
    if "transformers" in peers:
        rivals["transformers float32"] = reference
    times = timing.race({name: partial(timing.seconds, f) for name, f in rivals.items()}, rounds)
    tokens = sum(len(model.tokenizer.encode(text)) for text in texts)
    report(f"MiniLM, {len(texts)} texts", tokens, times)
