"""Reads what `tilestitch generate` is to answer: texts and conversations."""

import argparse
import json
from collections.abc import Iterator

from ..models._chat import Prompt, conversation
from ..models._stopping import stop_strings
from ._text import read_lines


def read_prompts(args: argparse.Namespace) -> list[Prompt]:
    if args.raw and (args.system is not None or args.messages_file is not None):
        raise ValueError("--system and --messages-file need the chat template, which --raw omits")
    if args.prompts_file == args.messages_file == "-":
        raise ValueError("--prompts-file and --messages-file cannot both be standard input")
    _require_utf8("--system", args.system or "")
    _require_utf8("--stop", "".join(stop_strings(args.stop or [])))
    for number, prompt in enumerate(args.prompts, 1):
        if not prompt.strip():
            raise ValueError(f"prompt {number} is empty")
        _require_utf8(f"prompt {number}", prompt)
    prompts: list[Prompt] = list(args.prompts)
    if args.prompts_file is not None:
        lines = [line for line in read_lines(args.prompts_file) if line.strip()]
        if not lines:
            raise ValueError(f"{args.prompts_file}: there is no prompt in it")
        prompts += lines
    if args.messages_file is not None:
        conversations = list(_read_conversations(args.messages_file, args.system))
        if not conversations:
            raise ValueError(f"{args.messages_file}: there is no conversation in it")
        prompts += conversations
    if not prompts:
        raise ValueError("give a prompt, --prompts-file or --messages-file")
    return prompts


def _require_utf8(name: str, text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(f"{name} is not UTF-8") from None


def _read_conversations(file: str, system: str | None) -> Iterator[Prompt]:
    for number, value in enumerate(_json_values(file), 1):
        place = f"{file}: conversation {number}"
        messages = value.get("messages") if isinstance(value, dict) else value
        if not isinstance(messages, list):
            raise ValueError(f'{place} should be an array of messages, or have one as "messages"')
        try:
            conversation(messages, system)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        _require_utf8(place, json.dumps(messages, ensure_ascii=False))
        yield messages


def _json_values(file: str) -> Iterator[object]:
    """Each may take one line or many."""
    text, decoder, at = "\n".join(read_lines(file)), json.JSONDecoder(), 0
    while at < len(text):
        if text[at].isspace():
            at += 1
            continue
        try:
            value, at = decoder.raw_decode(text, at)
        except ValueError as error:
            raise ValueError(f"{file} is not valid JSON: {error}") from None
        yield value
