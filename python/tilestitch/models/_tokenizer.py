"""`tokenizer.json`, with the settings that transformers lays over it."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import tokenizers
from tokenizers import AddedToken, models, normalizers, pre_tokenizers

from ._checkpoint import Checkpoint
from ._vocabulary import SPECIAL_TOKENS, build_tokenizer

Settings = Mapping[str, Any]

LLAMA_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
#: The tokenizer of an encoder whose files name none, by `model_type`.
USUAL_CLASSES = {
    "bert": "BertTokenizer",
    "roberta": "RobertaTokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
}
TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
#: Generous: English has about four characters to a token.
CHARACTERS_A_TOKEN = 8
#: A word's end can decide how it begins to be split. Only one that is far longer than this is cut.
LONG_WORD = 1 << 15


def read_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    settings: dict[str, Any] = checkpoint.read_json("tokenizer_config.json", optional=True)
    if "added_tokens_decoder" not in settings:  # That key took the place of the second file.
        settings |= checkpoint.read_json("special_tokens_map.json", optional=True)
    return LLAMA_TOKENS | settings if _class_of(settings) == "LlamaTokenizer" else settings


def special_tokens(settings: Settings) -> dict[str, str]:
    """By their names, such as `bos_token`."""
    named = {key: token for key, token in settings.items() if key.endswith("_token")}
    if isinstance(extra := settings.get("extra_special_tokens"), dict):
        named |= extra
    return {key: text for key, token in named.items() if (text := _text_of(token))}


def read_tokenizer(checkpoint: Checkpoint, settings: Settings, *, lower_case: bool = False) -> Any:
    """It does not pad, but may truncate."""
    vocabulary, config = checkpoint.positive("vocab_size", int), checkpoint.config
    kind = _class_of(settings) or _class_of(config) or USUAL_CLASSES.get(config["model_type"], "")
    if kind in SPECIAL_TOKENS and not checkpoint.find("tokenizer.json", "raise"):
        tokenizer = build_tokenizer(checkpoint, kind, special_tokens(settings))
    else:
        tokenizer = _read_file(checkpoint)
    if (size := tokenizer.get_vocab_size()) > vocabulary:
        raise checkpoint.error(f"the tokenizer has {size} tokens but vocab_size is {vocabulary}")
    try:
        normalizer = repr(tokenizer.normalizer)
        _follow_class(tokenizer, kind, settings)
        if lower_case:
            rest = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
            tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *rest])
        if repr(tokenizer.normalizer) != normalizer:
            # Added tokens are normalised only as they are read.
            tokenizer = tokenizers.Tokenizer.from_str(tokenizer.to_str())
        _add_tokens(tokenizer, settings, vocabulary)
        tokenizer.encode_special_tokens = settings.get("split_special_tokens") or False
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise checkpoint.error(f"cannot apply tokenizer_config.json: {error!r}") from error
    tokenizer.no_padding()
    return tokenizer


def shortened(tokenizer: Any, text: str, count: int, *, keep_end: bool = False) -> str:
    """A part of the text that has its first `count` tokens, or its last, and few others.

    Tokenising takes over a hundred times the text's memory, so a long one is not read whole. A cut
    changes the tokens next to it; they are settled once a part four times as long has the same.
    """

    def part(length: int) -> str:
        return text[-length:] if keep_end else text[:length]

    def kept(length: int) -> list[int]:
        ids: list[int] = tokenizer.encode(part(length), add_special_tokens=False).ids
        return ids[-count:] if keep_end else ids[:count]

    length = shortest = max(CHARACTERS_A_TOKEN * count, 1024)
    while 4 * length < len(text):
        ends_a_word = part(4 * length).count(" ") > part(length).count(" ")
        ids = kept(length) if ends_a_word or length >= LONG_WORD else []
        if len(ids) == count and ids == kept(4 * length):
            return part(length)
        if length == shortest:
            text = _without_long_runs(tokenizer, text)
        length *= 4
    return text


def _without_long_runs(tokenizer: Any, text: str) -> str:
    """To BERT, many spaces are as one, and a word beyond some length is one unknown token."""
    if not isinstance(tokenizer.model, models.WordPiece) or not isinstance(
        tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer
    ):
        return text
    normalize = tokenizer.normalizer.normalize_str if tokenizer.normalizer else str
    kinds = defaultdict(list)
    for character in set(text):
        between = normalize(character)
        if not between.strip():
            kinds["space" if between else "dropped"].append(character)
        elif len(tokenizer.pre_tokenizer.pre_tokenize_str(f"a{between}a")) == 1:
            kinds["letter"].append(character)
    enough = tokenizer.model.max_input_chars_per_word + 1
    for characters in kinds.values():
        kind = f"[{re.escape(''.join(characters))}]"
        text = re.sub(f"(?<!{kind})({kind}{{{enough}}}){kind}+", r"\1", text)
    return text


def _read_file(checkpoint: Checkpoint) -> Any:
    path = checkpoint.path("tokenizer.json")
    try:
        return tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises nothing more specific.
        raise checkpoint.error(f"cannot read tokenizer.json: {error}") from error


def _class_of(settings: Settings) -> str:
    return str(settings.get("tokenizer_class") or "").removesuffix("Fast")


def _text_of(token: object) -> str | None:
    text = token.get("content") if isinstance(token, dict) else token
    return text if isinstance(text, str) else None


def _follow_class(tokenizer: Any, kind: str, settings: Settings) -> None:
    """These classes of transformers take some steps from their settings, and not from the file."""
    prefix_space = settings.get("add_prefix_space")
    is_bert = settings and kind in ("BertTokenizer", "")
    if is_bert and isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        tokenizer.normalizer = normalizers.BertNormalizer(
            handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
            strip_accents=settings.get("strip_accents"),
            lowercase=settings.get("do_lower_case", True),
        )
    elif kind == "LlamaTokenizer" and getattr(tokenizer.model, "byte_fallback", False):
        where = "always" if settings.get("legacy") else "first"
        tokenizer.normalizer = None
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(
            prepend_scheme="never" if prefix_space is False else where, split=False
        )
    elif kind == "XLMRobertaTokenizer" and isinstance(tokenizer.model, models.Unigram):
        marks = pre_tokenizers.Metaspace(
            prepend_scheme="never" if prefix_space is False else "always"
        )
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), marks])
    elif kind in ("GPT2Tokenizer", "RobertaTokenizer") and isinstance(
        tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel
    ):
        tokenizer.pre_tokenizer.add_prefix_space = bool(prefix_space)


def _add_tokens(tokenizer: Any, settings: Settings, vocabulary: int) -> None:
    """Those that only the settings name, as far as the model has embeddings for them."""
    described = settings.get("added_tokens_decoder") or {}
    tokens = [
        AddedToken(entry["content"], **{flag: entry[flag] for flag in TOKEN_FLAGS if flag in entry})
        for _, entry in sorted(described.items(), key=lambda item: int(item[0]))
    ]
    present = {token.content: token for token in tokenizer.get_added_tokens_decoder().values()}
    known = present.keys() | {token.content for token in tokens}
    unnamed = settings.get("extra_special_tokens") or settings.get("additional_special_tokens")
    special = [*special_tokens(settings).values()]
    special += filter(None, map(_text_of, unnamed)) if isinstance(unnamed, list) else []
    tokens += (AddedToken(text, special=True) for text in special if text not in known)
    for token in tokens:
        if repr(token) == repr(present.get(token.content)):
            continue
        has_id = tokenizer.token_to_id(token.content) is not None
        if has_id or tokenizer.get_vocab_size() < vocabulary:
            tokenizer.add_tokens([token])
