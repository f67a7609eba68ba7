"""Each setting of a checkpoint means what it does to sentence-transformers."""

import json

import numpy as np
import pytest
from checkpoints import update_json, write_bert, write_json, write_word_pieces

from tilestitch.models.bert import Bert

peer = pytest.importorskip("sentence_transformers")
pytestmark = pytest.mark.usefixtures("interpreting")

TEXTS = ["A café  [SEP] 中中 ", "", "the quick brown fox jumps"]
MODEL, ENCODING = "sentence_bert_config.json", "config_sentence_transformers.json"
TOKENIZER, POOLING = "tokenizer_config.json", "Pooling/config.json"
PROMPT = {"prompts": {"query": "q: ", "other": "o: "}, "default_prompt_name": "query"}


@pytest.fixture
def folder(tmp_path):
    write_bert(tmp_path)
    write_word_pieces(tmp_path)
    write_json(tmp_path / MODEL, {})
    update_json(tmp_path / POOLING, {"word_embedding_dimension": 48})
    modules = json.loads((tmp_path / "modules.json").read_text())
    modules[0]["path"] = ""
    write_json(tmp_path / "modules.json", [m | {"name": str(i)} for i, m in enumerate(modules)])
    return tmp_path


def theirs(folder):
    return peer.SentenceTransformer(str(folder), device="cpu", local_files_only=True)


def assert_agree(folder):
    np.testing.assert_allclose(Bert(folder).embed(TEXTS), theirs(folder).encode(TEXTS), atol=1e-4)


@pytest.mark.parametrize(
    "files",
    [
        {TOKENIZER: {"model_max_length": 9}},
        {TOKENIZER: {"model_max_length": int(1e30)}},
        {TOKENIZER: {"model_max_length": 9}, MODEL: {"max_seq_length": 12}},
        {MODEL: {"max_seq_length": 12, "tokenizer_args": {"model_max_length": 7}}},
        {TOKENIZER: {"model_max_length": 9, "truncation_side": "left"}},
        {TOKENIZER: {"do_lower_case": False, "tokenize_chinese_chars": False}},
        {TOKENIZER: {"strip_accents": False, "split_special_tokens": True}},
        {TOKENIZER: {"do_lower_case": False}, MODEL: {"do_lower_case": True}},
        {ENCODING: PROMPT | {"truncate_dim": 10}},
        {ENCODING: PROMPT | {"default_prompt_name": None}},
        {ENCODING: PROMPT, POOLING: {"include_prompt": False}},
        {ENCODING: PROMPT, POOLING: {"include_prompt": False, "pooling_mode": ["cls"]}},
        {POOLING: {"pooling_mode_mean_tokens": False}},
    ],
    ids=lambda files: "-".join(key for changes in files.values() for key in changes),
)
def test_a_setting(folder, files):
    for file, changes in files.items():
        update_json(folder / file, changes)
    assert_agree(folder)


def test_modules_run_in_their_order(folder):
    model, pooling, normalize = json.loads((folder / "modules.json").read_text())
    write_json(folder / "modules.json", [model, normalize, pooling])
    assert_agree(folder)


def test_a_model_as_it_is_saved_today(folder, tmp_path_factory):
    model, saved = theirs(folder), tmp_path_factory.mktemp("saved")
    model.max_seq_length = 11
    model.prompts, model.default_prompt_name = {"task": "t: "}, "task"
    model.save(str(saved), create_model_card=False)
    assert Bert(saved).max_tokens == 11
    assert_agree(saved)
