"""BERT, RoBERTa and XLM-R under any head give the vectors that sentence-transformers does."""

import json

import numpy as np
import pytest
from checkpoints import BERT, rewrite_tensors, update_json, write_json, write_word_pieces
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tilestitch.models.bert import Bert

peer = pytest.importorskip("sentence_transformers")
transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("interpreting")

TEXTS = ["A café  the ", "", "a <pad> b [PAD] <new>", "the long one " * 9]
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
TOKENIZER = "tokenizer_config.json"


def write_roberta_tokenizer(folder, model, pre_tokenizer):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.post_processor = processors.BertProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))


def write_encoder(folder, architecture, **changes):
    """As transformers saves it, with room for 24 tokens."""
    kind, is_bert = getattr(transformers, architecture), architecture.startswith("Bert")
    sizes = {key: value for key, value in BERT.items() if type(value) is int}
    sizes |= {"vocab_size": 270, "max_position_embeddings": 24 if is_bert else 26}
    sizes |= {"num_hidden_layers": 1, "type_vocab_size": 2 if is_bert else 1}
    torch.manual_seed(0)
    model = kind(kind.config_class(**sizes, **changes))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    model.save_pretrained(folder)
    if is_bert:
        write_word_pieces(folder)
    elif architecture.startswith("Roberta"):
        pieces = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet()), "th"]
        pairs = models.BPE({piece: i for i, piece in enumerate(pieces)}, [("t", "h")])
        write_roberta_tokenizer(folder, pairs, pre_tokenizers.ByteLevel(add_prefix_space=False))
    else:
        scores = [(piece, -1.0) for piece in [*SPECIAL, *"▁abcefghlnoté", "▁the"]]
        write_roberta_tokenizer(folder, models.Unigram(scores, 3), pre_tokenizers.Metaspace())
    update_json(folder / TOKENIZER, {"model_max_length": 24})


def assert_agree(folder):
    theirs = peer.SentenceTransformer(str(folder), device="cpu", local_files_only=True)
    np.testing.assert_allclose(Bert(folder).embed(TEXTS), theirs.encode(TEXTS), atol=2e-5)


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("BertForPreTraining", {}),
        ("BertForSequenceClassification", {"hidden_act": "relu"}),
        ("BertForTokenClassification", {"hidden_act": "gelu_new"}),
        ("RobertaModel", {"hidden_act": "silu"}),
        ("RobertaForMaskedLM", {}),
        ("RobertaForQuestionAnswering", {"pad_token_id": 0}),
        ("XLMRobertaModel", {"hidden_act": "gelu_pytorch_tanh"}),
        ("XLMRobertaForSequenceClassification", {}),
    ],
)
def test_an_architecture(tmp_path, architecture, changes):
    write_encoder(tmp_path, architecture, **changes)
    assert_agree(tmp_path)


@pytest.mark.parametrize(
    ("architecture", "added"), [("RobertaModel", True), ("XLMRobertaModel", False)]
)
def test_a_prefix_space(tmp_path, architecture, added):
    write_encoder(tmp_path, architecture)
    update_json(tmp_path / TOKENIZER, {"add_prefix_space": added})
    assert_agree(tmp_path)


def test_robertas_first_positions_hold_no_token(tmp_path):
    write_encoder(tmp_path, "RobertaModel")
    usual = Bert(tmp_path).embed(TEXTS)
    (tmp_path / TOKENIZER).unlink()
    assert Bert(tmp_path).max_tokens == 24
    np.testing.assert_array_equal(Bert(tmp_path).embed(TEXTS), usual)
    update_json(tmp_path / "config.json", {"pad_token_id": None})
    with pytest.raises(ValueError, match="pad_token_id should be 0 to 24, not None"):
        Bert(tmp_path)


def test_old_names_of_tensors_and_settings(tmp_path):
    def rename(name, tensor):
        return name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"), tensor

    write_encoder(tmp_path, "BertForMaskedLM")
    rewrite_tensors(tmp_path, rename)
    write_json(tmp_path / TOKENIZER, {"max_len": 9})
    assert_agree(tmp_path)


def test_the_old_name_of_the_sentence_settings(tmp_path):
    write_encoder(tmp_path, "XLMRobertaModel")
    paths = {"Transformer": "", "Pooling": "pool"}
    modules = [
        {"name": kind, "path": path, "type": f"sentence_transformers.models.{kind}"}
        for kind, path in paths.items()
    ]
    write_json(tmp_path / "modules.json", modules)
    write_json(tmp_path / "pool/config.json", {"word_embedding_dimension": 48})
    write_json(tmp_path / "sentence_xlm-roberta_config.json", {"max_seq_length": 7})
    assert Bert(tmp_path).max_tokens == 7
    assert_agree(tmp_path)


@pytest.mark.parametrize(
    ("architecture", "file"), [("BertModel", "vocab.txt"), ("RobertaModel", "vocab.json")]
)
def test_a_vocabulary_in_place_of_tokenizer_json(tmp_path, architecture, file):
    write_encoder(tmp_path, architecture)
    tokenizer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(ValueError, match=f"neither tokenizer.json nor {file}"):
        Bert(tmp_path)
    tokenizer.model.save(str(tmp_path))
    update_json(tmp_path / TOKENIZER, {"do_lower_case": False})
    (tmp_path / "added_tokens.json").write_text(json.dumps({"<new>": tokenizer.get_vocab_size()}))
    assert_agree(tmp_path)
    (tmp_path / file).write_text("{}")
    with pytest.raises(ValueError, match=file):
        Bert(tmp_path)
