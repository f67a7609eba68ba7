"""`tilestitch generate`."""

import argparse
import json
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby

from rich.console import Console
from tokenizers.decoders import DecodeStream

import tilestitch as ts

from ..models.llama import GREEDY, Llama, Sampling, Token
from . import _ranks
from ._text import read_lines


def run(args: argparse.Namespace) -> None:
    group = _ranks.join()
    if group is None:
        answer(args, read_prompts(args), None)
        return
    prompts = _ranks.from_first(group, lambda: read_prompts(args))
    threads = _ranks.share_of_threads(group)
    with ts.options(threads=args.threads or threads):
        answer(args, prompts, group)


def answer(args: argparse.Namespace, prompts: list[str], group: ts.dist.Group | None) -> None:
    sampling = Sampling(
        args.temperature or 0.0, args.top_k, args.top_p, args.seed, args.repetition_penalty
    )
    if args.temperature is None and sampling == GREEDY:
        sampling = GREEDY  # The default itself, so the model says if its checkpoint has another.
    silent = group is not None and group.rank > 0
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, quiet=silent)
    model = Llama(args.model, quantize=args.quantize, group=group, device=args.device)
    for index, prompt in enumerate(prompts):
        model._refuse_if_huge(index, prompt)
    encoded = [model.encode(prompt, raw=args.raw) for prompt in prompts]
    with console.status("Compiling"):
        tokens = model.generate(
            encoded, max_tokens=args.max_tokens, sampling=sampling, batch_size=args.batch_size
        )
    if silent:
        deque(tokens, maxlen=0)
        return
    meter = Meter()
    for index, tokens_of_one in groupby(
        in_order(meter.watch(tokens), len(prompts)), lambda t: t.prompt
    ):
        ids = (token.id for token in tokens_of_one)
        if args.json:
            print_json(model, prompts[index], list(ids))
            continue
        if len(prompts) > 1:
            print("\n" * (index > 0) + f"> {prompts[index]}")
        stream_text(model, ids)
    console.print(meter.report(sum(map(len, encoded))), style="dim")


def read_prompts(args: argparse.Namespace) -> list[str]:
    prompts: list[str] = list(args.prompts)
    for number, prompt in enumerate(prompts, 1):
        if not prompt.strip():
            raise ValueError(f"prompt {number} is empty")
        try:
            prompt.encode()
        except UnicodeEncodeError:
            raise ValueError(f"prompt {number} is not UTF-8") from None
    if args.prompts_file is not None:
        lines = [line for line in read_lines(args.prompts_file) if line.strip()]
        if not lines:
            raise ValueError(f"{args.prompts_file}: there is no prompt in it")
        prompts += lines
    if not prompts:
        raise ValueError("give a prompt, or --prompts-file")
    return prompts


def in_order(tokens: Iterable[Token], prompts: int) -> Iterator[Token]:
    """Passes on the earliest unfinished answer as it grows, and holds back the later ones."""
    held = [deque[Token]() for _ in range(prompts)]
    current = 0
    for token in tokens:
        held[token.prompt].append(token)
        while current < prompts and held[current]:
            ready = held[current].popleft()
            yield ready
            current += ready.last


def print_json(model: Llama, prompt: str, ids: list[int]) -> None:
    answer = {"prompt": prompt, "text": model.tokenizer.decode(ids), "tokens": ids}
    print(json.dumps(answer), flush=True)


def stream_text(model: Llama, ids: Iterable[int]) -> None:
    stream = DecodeStream(skip_special_tokens=True)
    for token in ids:
        # There is no text yet while a character's bytes are spread over several tokens.
        print(stream.step(model.tokenizer, token) or "", end="", flush=True)
    print()


class Meter:
    """Times the first token, which waits for the prefill, apart from the rest."""

    def __init__(self) -> None:
        self._start = self._first = self._last = time.perf_counter()
        self._count = 0

    def watch(self, tokens: Iterable[Token]) -> Iterator[Token]:
        for token in tokens:
            self._last = time.perf_counter()
            if self._count == 0:
                self._first = self._last
            self._count += 1
            yield token

    def report(self, prompt_tokens: int) -> str:
        seconds, wait = self._last - self._start, self._first - self._start
        return (
            f"{prompt_tokens} prompt tokens, {self._count} generated in {seconds:.2f} s: "
            f"{self._count / seconds:.1f} tokens/s, the first after {wait:.2f} s"
        )
