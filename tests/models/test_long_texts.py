"""A long text gives the tokens that the whole of it would, though little of it is read."""

import pytest
from checkpoints import update_json, write_bert, write_word_pieces
from tokenizers import Tokenizer, models

from tilestitch.models import _tokenizer
from tilestitch.models.bert import Bert

SIZE = 30_000
TEXTS = {
    "words": "the cat sat " * (SIZE // 12),
    "one word": "a" * SIZE,
    "a word between others": "b c " + "a" * SIZE + " d e",
    "a word that is not ASCII": "жé😀" * (SIZE // 3) + " b",
    "controls": "b" + "\x01" * SIZE + "c",
    "spaces": "b" + " " * SIZE + "c",
    "no spaces": "中" * SIZE,
    # A part of such a word has many tokens, and the whole is one unknown token.
    "words just too long": ("a" * 101 + " ") * (SIZE // 102),
}


class Measured:
    """A tokenizer that counts the characters that it is given."""

    def __init__(self, tokenizer):
        self.tokenizer, self.characters = tokenizer, 0

    def __getattr__(self, name):
        return getattr(self.tokenizer, name)

    def encode(self, text, **options):
        self.characters += len(text)
        return self.tokenizer.encode(text, **options)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("write_tokenizer", [write_word_pieces, None], ids=["pieces", "bytes"])
def test_the_work_does_not_grow_with_the_text(tmp_path, monkeypatch, write_tokenizer, side):
    monkeypatch.setattr(_tokenizer, "LONG_WORD", 1024)
    write_bert(tmp_path)
    if write_tokenizer:
        write_tokenizer(tmp_path)
    update_json(tmp_path / "tokenizer_config.json", {"truncation_side": side})
    model = Bert(tmp_path)
    whole = model.tokenizer
    for name, text in TEXTS.items():
        assert model._tokenize(text) == whole.encode(text).ids, name
        model.tokenizer = Measured(whole)
        model._tokenize(text * 20)
        assert model.tokenizer.characters < 5 * SIZE, name
        model.tokenizer = whole


def test_a_long_word_is_split_as_a_whole(tmp_path):
    write_bert(tmp_path)
    tokenizer = Tokenizer(models.Unigram([("?", -9), ("a", -2), ("aaaa", -3)], unk_id=0))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    model = Bert(tmp_path)
    assert model._tokenize("a" * 20_001) == model.tokenizer.encode("a" * 20_001).ids
    assert model._tokenize("a" * 20_001) != model._tokenize("a" * 20_000)
    with pytest.raises(ValueError, match="text 1 has no tokens"):
        model.embed([""])
