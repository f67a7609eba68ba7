"""Renders a checkpoint's chat template, in the dialect of Jinja that transformers defines."""

import datetime
import json
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from ._checkpoint import Checkpoint
from ._tokenizer import Settings, special_tokens

Message = Mapping[str, Any]
#: A user's words, or a whole conversation.
Prompt = str | Sequence[Message]


def conversation(prompt: Prompt, system: str | None) -> list[Message]:
    """The prompt's messages, checked, after the system's if there is one."""
    if not isinstance(prompt, Sequence):
        raise TypeError(f"a prompt is a str or a list of messages, not a {type(prompt).__name__}")
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if not messages:
        raise ValueError("there is no message to answer")
    for number, message in enumerate(messages, 1):
        for key in ("role", "content"):
            if not isinstance(message, Mapping) or not isinstance(message.get(key), str):
                raise ValueError(f'message {number} needs a "{key}" that is a string')
    if system is None:
        return list(messages)
    if messages[0]["role"] == "system":
        raise ValueError("the messages have a system prompt already, so no other can be given")
    return [{"role": "system", "content": system}, *messages]


def refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter is for HTML: it escapes `<`, `'` and `é`, and sorts the keys."""
    layout: dict[str, Any] = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


class GenerationTag(jinja2.ext.Extension):
    """`{% generation %}` marks the assistant's words for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012 (Jinja declares it so)

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        parser.stream.skip()
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), True))


class ChatTemplate:
    def __init__(self, checkpoint: Checkpoint, settings: Settings) -> None:
        self._error = checkpoint.error
        self._file = checkpoint.find("chat_template.jinja")
        self._setting = settings.get("chat_template")
        self._special_tokens = special_tokens(settings)
        self._template: jinja2.Template | None = None

    def render(self, messages: list[Message]) -> str:
        """The conversation, up to where the answer begins."""
        if not self._file and self._setting is None:
            raise self._error("it has no chat template; give the prompt as it is, with --raw")
        try:
            self._template = self._template or self._compile()
            return self._template.render(
                self._special_tokens,
                messages=messages,
                tools=None,
                documents=None,
                add_generation_prompt=True,
            )
        except Exception as error:  # A template is code, and may raise anything.
            raise self._error(f"its chat template failed: {error}") from error

    def _compile(self) -> jinja2.Template:
        source = self._file.read_text(encoding="utf-8") if self._file else self._setting
        if isinstance(source, list):
            source = {entry["name"]: entry["template"] for entry in source}
        if isinstance(source, dict):
            source = source.get("default")
        if not isinstance(source, str):
            refuse("there is no default one; give the prompt as it is, with --raw")
        # A template is code from whoever published the checkpoint, hence the sandbox.
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=[GenerationTag, jinja2.ext.loopcontrols],
        )
        environment.filters["tojson"] = to_json
        environment.globals["raise_exception"] = refuse
        environment.globals["strftime_now"] = lambda format: datetime.datetime.now().strftime(
            format
        )
        return environment.from_string(source)
