"""Checks and times whole models against their peers, and prints a Markdown table."""

import argparse
from functools import partial

import torch
import transformers

import tilestitch as ts

from .. import timing, torch_build
from . import embedding, generation, startup

PARTS = {
    "check": generation.check,
    "decode1": partial(generation.decode, 1),
    "decode16": partial(generation.decode, 16),
    "prefill": generation.prefill,
    "int8": generation.int8,
    "embed": embedding.embed,
    "startup": lambda *_: startup.startup(generation.MODEL),
}
PEERS = ["transformers", "llama.cpp", "onnxruntime"]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.models", description=__doc__)
    args = timing.parse_arguments(parser, PARTS, PEERS, rounds=3)
    timing.keep_freed_memory()
    torch_build.choose()
    torch.set_num_threads(timing.THREADS)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"Medians on {timing.THREADS} threads.\n")
    timing.print_heading("Work", "Engine", "Tokens/s", "Tilestitch's speed-up")
    with ts.options(threads=timing.THREADS):
        for name in args.names:
            PARTS[name](args.peers, args.rounds)


if __name__ == "__main__":
    main()
