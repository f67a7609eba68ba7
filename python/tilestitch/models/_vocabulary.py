"""Tokenizers of encoders that were saved before `tokenizer.json`, as a vocabulary alone."""

from collections.abc import Mapping
from typing import Any

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from ._checkpoint import Checkpoint

#: The special tokens of each class that can be built, unless its settings name others.
SPECIAL_TOKENS = {
    "BertTokenizer": {
        "cls_token": "[CLS]",
        "sep_token": "[SEP]",
        "unk_token": "[UNK]",
        "pad_token": "[PAD]",
        "mask_token": "[MASK]",
    },
    "RobertaTokenizer": {
        "cls_token": "<s>",
        "sep_token": "</s>",
        "unk_token": "<unk>",
        "pad_token": "<pad>",
        "mask_token": "<mask>",
    },
}


def build_tokenizer(checkpoint: Checkpoint, kind: str, named: Mapping[str, str]) -> Any:
    """`kind` is a key of `SPECIAL_TOKENS`, and `named` has the settings' special tokens."""
    special = {**SPECIAL_TOKENS[kind], **named}
    files = ["vocab.txt"] if kind == "BertTokenizer" else ["vocab.json", "merges.txt"]
    found = [checkpoint.find(file, "raise") for file in files]
    if not all(found):
        raise checkpoint.error(f"it has neither tokenizer.json nor {' and '.join(files)}")
    paths = map(str, found)
    added = checkpoint.read_json("added_tokens.json", optional=True)
    try:
        if kind == "BertTokenizer":
            model = models.WordPiece.from_file(*paths, unk_token=special["unk_token"])
            tokenizer = Tokenizer(model)
            tokenizer.normalizer = normalizers.BertNormalizer()
            tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        else:
            tokenizer = Tokenizer(models.BPE.from_file(*paths))
            tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.add_tokens(sorted(added, key=added.get))
    except Exception as error:  # The library raises nothing more specific.
        raise checkpoint.error(f"cannot read {' and '.join(files)}: {error}") from error
    ids = {text: tokenizer.token_to_id(text) for text in special.values()}
    ends = special["sep_token"], special["cls_token"]
    for text in (*ends, special["unk_token"]):
        if ids[text] is None:
            raise checkpoint.error(f"{files[0]} lacks the special token {text}")
    tokenizer.add_special_tokens([text for text, index in ids.items() if index is not None])
    tokenizer.post_processor = processors.BertProcessing(*((text, ids[text]) for text in ends))
    return tokenizer
