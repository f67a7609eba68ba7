"""The packed BERT agrees with a dense one that sees each text alone."""

import numpy as np
import pytest
from checkpoints import BERT, write_bert
from dense import bert_states

import tilestitch as ts
from tilestitch.models.bert import Bert


def test_mean_pooled_unit_vectors_agree(tmp_path):
    tensors = write_bert(tmp_path)
    model, rng = Bert(tmp_path), np.random.default_rng(0)
    lengths = [0, 1, 62, 63, 64, 128, 149, 400, 149, 149, 149, 149, 30]
    texts = ["".join(rng.choice(list("abcdef"), length)) for length in lengths]
    batches = []
    vectors = model.embed(texts, batches.append)
    assert batches == [11, 2]
    assert vectors.dtype == np.float32
    for vector, text in zip(vectors, texts, strict=True):
        tokens = model.tokenizer.encode(text).ids
        assert len(tokens) == min(len(text) + 1, 150)
        want = bert_states(BERT, tensors, tokens).mean(axis=0)
        np.testing.assert_allclose(vector, want / np.linalg.norm(want), atol=1e-5)


def test_the_first_token_can_stand_for_the_text(tmp_path):
    tensors = write_bert(tmp_path, "cls_token", ("Transformer", "Pooling"))
    model, texts = Bert(tmp_path), ["one", "and another"]
    want = [bert_states(BERT, tensors, model.tokenizer.encode(text).ids)[0] for text in texts]
    with ts.options(interpret=True):
        np.testing.assert_allclose(model.embed(texts), want, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"pooling": "max_tokens"}, "pooling_mode_max_tokens"), ({"modules": ["Dense"]}, "Dense")],
)
def test_an_unsupported_module_is_refused_by_name(tmp_path, options, message):
    write_bert(tmp_path, **options)
    with pytest.raises(ValueError, match=f"{message}.* is not supported"):
        Bert(tmp_path)
