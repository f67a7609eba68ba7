"""Text generation with Llama's decoder, and with Qwen2, Qwen3 and Granite MoE, which vary it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

import tilestitch as ts
from tilestitch._gpu import ordinal_of

from ._batching import Request, Scheduler
from ._chat import ChatTemplate, Prompt, conversation
from ._checkpoint import Checkpoint, aligned_empty
from ._families import FAMILIES, read_family, read_sizes
from ._generation import Rules
from ._layers import Activations, Array
from ._llama_step import PAGE, Cache, Weights, step
from ._llama_weights import published_name, read_weights, share_of
from ._sampling import Sampling, choose
from ._stopping import TextStream, before_stop, special_ids, stop_strings
from ._storage import storage_for
from ._tokenizer import read_settings, read_tokenizer, shortened

__all__ = ["Llama", "Sampling", "Token"]

GREEDY = Sampling()


class Token(NamedTuple):
    prompt: int  # The index of the prompt that it continues.
    id: int
    last: bool


class Llama:
    """A model by its name on the Hugging Face Hub, or from a folder.

    `quantize` rounds the weights, and `activations` what is multiplied by them.
    With a `group`, each rank holds a share of the layers' weights, and all make the same calls.
    A `device` such as "cuda" holds the weights and the cache, and runs the step.
    """

    def __init__(
        self,
        model: str | Path,
        *,
        quantize: Literal["int8", "int4"] | None = None,
        activations: Activations = None,
        group: ts.dist.Group | None = None,
        device: str = "cpu",
    ) -> None:
        self._gpu = None if ordinal_of(device) is None else device
        if self._gpu and group is not None:
            raise ValueError("a model that is sharded among ranks cannot run on a GPU")
        storage = storage_for(quantize, activations, on_gpu=bool(self._gpu))
        checkpoint = Checkpoint(model, FAMILIES, published_name)
        family = read_family(checkpoint)
        self._sizes = read_sizes(checkpoint, family)
        self._rules = Rules(checkpoint, self._sizes.vocabulary)
        self._warn = checkpoint.warn
        settings = read_settings(checkpoint)
        self._chat = ChatTemplate(checkpoint, settings)
        self.tokenizer = read_tokenizer(checkpoint, settings)
        self.tokenizer.no_truncation()
        self._share = share_of(self._sizes, group)
        weights = read_weights(checkpoint, family, self._sizes, group, storage)
        self._weights: Weights = self._placed(replace(weights, on_gpu=bool(self._gpu)))
        #: Each model has its own, so that its sizes stay constants beside another model's.
        self.step = ts.jit(
            step, dynamic={"batch": 0, "cache": 1}, static=("weights.experts_per_token",)
        )

    def encode(self, prompt: Prompt, *, raw: bool = False, system: str | None = None) -> list[int]:
        """The tokens of a prompt in the chat template, after the `system` prompt if one is given.

        A prompt is a user's text, or messages such as `{"role": "user", "content": "Hello"}`.
        `raw` takes a text as it is, with no template.
        """
        if not raw:
            text = self._chat.render(conversation(prompt, system))
        elif isinstance(prompt, str) and system is None:
            text = prompt
        else:
            raise ValueError("messages and a system prompt need the chat template, which raw omits")
        return list(self.tokenizer.encode(text, add_special_tokens=raw).ids)

    def decode(self, ids: Sequence[int], *, stop: str | Sequence[str] | None = None) -> str:
        """An answer's text, without special tokens, up to the first of `generate`'s `stop`."""
        return before_stop(self.tokenizer.decode(ids), self._stops(stop))

    def generate(
        self,
        prompts: Sequence[Sequence[int]],
        *,
        max_tokens: int = 256,
        sampling: Sampling = GREEDY,
        batch_size: int = 16,
        ignore_end: bool = False,
        stop: str | Sequence[str] | None = None,
        on_error: Callable[[int, ValueError], object] | None = None,
    ) -> Iterator[Token]:
        """Compiles the step, and returns the tokens of all the prompts as they are produced.

        A sequence ends with an end-of-text token (unless `ignore_end`), with the token that
        completes a `stop` string (by default the checkpoint's), after `max_tokens`, or where the
        model's context does. The checkpoint's penalty and bans on tokens apply.

        A prompt that the model cannot take, such as one that is too long, is a `ValueError`. If
        there is an `on_error`, it is given the prompt's index and that error before this returns,
        and the other prompts are answered.
        """
        if max_tokens < 1 or batch_size < 1:
            raise ValueError("max_tokens and batch_size must be 1 or more")
        if sampling is GREEDY and self._rules.sampling:
            self._warn(
                f"it asks for sampling ({self._rules.sampling}), but the default is greedy; "
                "give a temperature, which may be 0"
            )
        stops = self._stops(stop)
        requests = []
        for index, prompt in enumerate(prompts):
            try:
                requests.append(self._request(index, prompt, max_tokens))
            except ValueError as error:
                if on_error is None:
                    raise
                on_error(index, error)
        if not requests:
            return iter(())
        lengths = [len(prompt) for prompt in prompts]
        scheduler = Scheduler(requests, batch_size, self._sizes.context)
        # Each prompt has its own stream, so its answer does not depend on how it is batched.
        streams = np.random.default_rng(sampling.seed).spawn(len(prompts))
        end_tokens = special_ids(self.tokenizer, stops)
        if not ignore_end:
            end_tokens.update(self._rules.end_tokens)
        texts = [TextStream(self.tokenizer, stops) for _ in prompts] if stops else None
        cache = self._placed(self._new_cache(scheduler.page_count))

        def run() -> Iterator[Token]:
            while scheduler.busy():
                batch, members = scheduler.next_step()
                rows: Array | ts.cuda.Array = self.step(self._weights, cache, batch)
                if isinstance(rows, ts.cuda.Array):
                    rows = rows.numpy()
                for request, logits in zip(members, rows, strict=True):
                    if request.cached < len(request.tokens):
                        continue  # The rest of its prompt comes in a later step.
                    asked, penalty = lengths[request.index], sampling.repetition_penalty
                    self._rules.apply(logits, request.tokens, asked, penalty)
                    token = choose(logits, sampling, streams[request.index])
                    if group := self._weights.group:
                        token = group.broadcast(token)  # Ranks may have different seeds.
                    request.tokens.append(token)
                    last = token in end_tokens or len(request.tokens) == request.limit
                    if texts and not last:
                        texts[request.index].add(token)
                        last = texts[request.index].stopped
                    if last:
                        scheduler.finish(request)
                    yield Token(request.index, token, last)

        sample, _ = Scheduler([Request(0, [0], 2)], 1, self._sizes.context).next_step()
        self.step.compile(self._weights, cache, sample)
        return run()

    def _stops(self, stop: str | Sequence[str] | None) -> tuple[str, ...]:
        return self._rules.stop_strings if stop is None else stop_strings(stop)

    def _huge_error(self, index: int, prompt: Prompt) -> ValueError | None:
        """Spares tokenising all of a text that is far beyond the context."""
        context = self._sizes.context
        # Of a conversation only the last message is sure to be read: templates drop old reasoning.
        text = prompt if isinstance(prompt, str) else prompt[-1]["content"]
        if len(text) <= context or text == shortened(self.tokenizer, text, context):
            return None
        return ValueError(
            f"prompt {index + 1} is far too long; the model takes 1 to {context - 1} tokens"
        )

    def _request(self, index: int, prompt: Sequence[int], max_tokens: int) -> Request:
        context, vocabulary = self._sizes.context, self._sizes.vocabulary
        if not 0 < len(prompt) < context:
            raise ValueError(
                f"prompt {index + 1} has {len(prompt)} tokens; the model takes 1 to {context - 1}"
            )
        if not 0 <= min(prompt) <= max(prompt) < vocabulary:
            raise ValueError(f"prompt {index + 1} has a token outside 0 to {vocabulary - 1}")
        return Request(index, list(prompt), min(len(prompt) + max_tokens, context))

    def _placed(self, item: Any) -> Any:
        """The item, with its arrays on the model's device."""
        if self._gpu and is_dataclass(item) and not isinstance(item, type):
            parts = {field.name: self._placed(getattr(item, field.name)) for field in fields(item)}
            return replace(item, **parts)
        return (
            ts.cuda.array(item, self._gpu) if self._gpu and isinstance(item, np.ndarray) else item
        )

    def _new_cache(self, pages: int) -> Cache:
        lead, dim = (self._sizes.layers, pages, len(self._share.kv_heads)), self._sizes.dim
        keys = aligned_empty((*lead, dim, PAGE), np.float32)
        return Cache(keys, aligned_empty((*lead, PAGE, dim), np.float32))
