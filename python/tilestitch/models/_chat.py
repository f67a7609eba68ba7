"""Renders a checkpoint's chat template."""

import datetime
from typing import NoReturn

import jinja2
import jinja2.sandbox

from ._checkpoint import Checkpoint


def refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class ChatTemplate:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._error = checkpoint.error
        config = checkpoint.read_json("tokenizer_config.json", optional=True)
        file = checkpoint.find("chat_template.jinja")
        source = file.read_text(encoding="utf-8") if file else config.get("chat_template")
        if isinstance(source, list):
            source = {entry["name"]: entry["template"] for entry in source}.get("default")
        self._source: str | None = source
        self._special_tokens = {
            key: token["content"] if isinstance(token, dict) else token
            for key, token in config.items()
            if key.endswith("_token") and isinstance(token, str | dict)
        }
        self._template: jinja2.Template | None = None

    def render(self, prompt: str) -> str:
        """A conversation of one user message, up to where the answer begins."""
        if self._source is None:
            raise self._error("it has no chat template; give the prompt as it is, with --raw")
        try:
            self._template = self._template or self._compile(self._source)
            return self._template.render(
                messages=[{"role": "user", "content": prompt}],
                add_generation_prompt=True,
                raise_exception=refuse,
                strftime_now=datetime.datetime.now().strftime,
                **self._special_tokens,
            )
        except jinja2.TemplateError as error:
            raise self._error(f"its chat template failed: {error}") from error

    @staticmethod
    def _compile(source: str) -> jinja2.Template:
        # A template is code from whoever published the checkpoint, hence the sandbox.
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        return environment.from_string(source)
