"""`tilestitch embed`."""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ..models.bert import Bert
from ._text import read_lines


def run(args: argparse.Namespace) -> None:
    output = Path(args.output)
    if output.suffix != ".npy":
        raise ValueError(f"{output}: the output's name must end in .npy")
    if not output.parent.is_dir():
        raise ValueError(f"{output}: there is no folder {output.parent}")
    texts = read_lines(args.file)
    if not texts:
        raise ValueError(f"{args.file}: there is no text to embed")
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    model = Bert(args.model)
    with console.status("Compiling"):
        model.embed(texts[:1])
    start = time.perf_counter()
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    hidden = not console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=hidden) as progress:
        task = progress.add_task("Embedding", total=len(texts))
        vectors = model.embed(texts, partial(progress.advance, task))
    rate = len(texts) / (time.perf_counter() - start)
    np.save(output, vectors)
    console.print(f"{output}: float32 {list(vectors.shape)}, {rate:.0f} texts/s", style="dim")
