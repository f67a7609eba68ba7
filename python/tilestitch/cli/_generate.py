"""`tilestitch generate`."""

import argparse
import json
import sys
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from rich.console import Console

import tilestitch as ts

from ..models._chat import Prompt
from ..models._stopping import TextStream
from ..models.llama import GREEDY, Llama, Sampling, Token
from . import _ranks
from ._prompts import read_prompts


def run(args: argparse.Namespace) -> int:
    group = _ranks.join()
    if group is None:
        return answer(args, read_prompts(args), None)
    prompts = _ranks.from_first(group, lambda: read_prompts(args))
    threads = _ranks.share_of_threads(group)
    with ts.options(threads=args.threads or threads):
        return answer(args, prompts, group)


def answer(args: argparse.Namespace, prompts: list[Prompt], group: ts.dist.Group | None) -> int:
    """Returns the exit status, which is 1 if the model could not take some prompt."""
    sampling = Sampling(
        args.temperature or 0.0, args.top_k, args.top_p, args.seed, args.repetition_penalty
    )
    if args.temperature is None and sampling == GREEDY:
        sampling = GREEDY  # The default itself, so the model says if its checkpoint has another.
    silent = group is not None and group.rank > 0
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, quiet=silent)
    model = Llama(
        args.model,
        quantize=args.quantize,
        activations=args.activations,
        group=group,
        device=args.device,
    )
    huge = [model._huge_error(index, prompt) for index, prompt in enumerate(prompts)]
    # With no tokens, a huge prompt is refused as well, and the others keep their numbers.
    encoded = [
        [] if error else model.encode(prompt, raw=args.raw, system=args.system)
        for prompt, error in zip(prompts, huge, strict=True)
    ]
    refused: dict[int, ValueError] = {}

    def refuse(index: int, error: ValueError) -> None:
        refused[index] = huge[index] or error

    with console.status("Compiling"):
        tokens = model.generate(
            encoded,
            max_tokens=args.max_tokens,
            sampling=sampling,
            batch_size=args.batch_size,
            stop=args.stop,
            on_error=refuse,
        )
    if silent:
        deque(tokens, maxlen=0)
        return 0  # Were this rank to fail, mpirun would end the first before it has printed.
    for error in refused.values():
        print(f"tilestitch: error: {error}", file=sys.stderr)
    meter = Meter()
    answers = Answers(meter.watch(tokens))
    if args.json:
        print_json(model, prompts, answers, refused, args.stop)
    else:
        print_texts(model, prompts, answers, refused, args.stop)
    if len(refused) < len(prompts):
        taken = (ids for index, ids in enumerate(encoded) if index not in refused)
        console.print(meter.report(sum(map(len, taken))), style="dim")
    return 1 if refused else 0


class Answers:
    """Passes on one answer as it grows, and holds back the others until they are asked for."""

    def __init__(self, tokens: Iterator[Token]) -> None:
        self._tokens = tokens
        self._held: dict[int, deque[Token]] = defaultdict(deque)

    def ids(self, prompt: int) -> Iterator[int]:
        while True:
            while not self._held[prompt]:
                token = next(self._tokens)
                self._held[token.prompt].append(token)
            token = self._held[prompt].popleft()
            yield token.id
            if token.last:
                return


def print_json(
    model: Llama,
    prompts: list[Prompt],
    answers: Answers,
    refused: dict[int, ValueError],
    stop: list[str] | None,
) -> None:
    for index, prompt in enumerate(prompts):
        line: dict[str, object] = {"prompt": prompt}
        if index in refused:
            line["error"] = str(refused[index])
        else:
            ids = list(answers.ids(index))
            line |= {"text": model.decode(ids, stop=stop), "tokens": ids}
        print(json.dumps(line), flush=True)


def print_texts(
    model: Llama,
    prompts: list[Prompt],
    answers: Answers,
    refused: dict[int, ValueError],
    stop: list[str] | None,
) -> None:
    gap = ""
    for index, prompt in enumerate(prompts):
        if index in refused:
            continue
        if len(prompts) > 1:
            print(f"{gap}> {prompt if isinstance(prompt, str) else prompt[-1]['content']}")
            gap = "\n"
        text = TextStream(model.tokenizer, model._stops(stop))
        for token in answers.ids(index):
            print(text.add(token), end="", flush=True)
        print(text.held)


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
