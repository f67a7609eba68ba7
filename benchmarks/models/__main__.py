"""Checks and times whole models against their peers, and prints a Markdown table."""

import argparse
from functools import partial

import tilestitch as ts

from .. import timing
from . import embedding, generation, isolation, startup
from .generation import MIXTURE, MODEL, QUANTISED, time_work

# The peers run in the checkpoint's dtype, and in the others that they favour.
IN_FLOAT32 = ["transformers float32", "llama.cpp F32", "llama.cpp F16"]
IN_ANY = ["transformers float32", "transformers bfloat16", "llama.cpp F16", "llama.cpp BF16"]
WORKS = {"decode1": 1, "decode16": 16, "prefill": "prefill"}
HALVES = (None, "bfloat16")

PARTS = {
    "check": partial(generation.check, MODEL),
    "decode1": partial(time_work, 1, MODEL, IN_ANY, ()),
    "decode16": partial(time_work, 16, MODEL, IN_ANY, ()),
    "prefill": partial(time_work, "prefill", MODEL, IN_FLOAT32, ()),
    "bfloat16-decode16": partial(time_work, 16, MODEL, IN_ANY, HALVES),
    "bfloat16-prefill": partial(time_work, "prefill", MODEL, IN_ANY, HALVES),
    **{
        f"{bits}-{name}": partial(time_work, work, MODEL, [f"llama.cpp {kind}"], (bits, "int8"))
        for bits, kind in QUANTISED.items()
        for name, work in WORKS.items()
    },
    "embed": embedding.embed,
    "granite-check": partial(generation.check, MIXTURE),
    **{f"granite-{n}": partial(time_work, work, MIXTURE, IN_ANY, ()) for n, work in WORKS.items()},
    "perplexity": generation.perplexities,
    "startup": lambda *_: startup.startup(MODEL),
}
PEERS = ["transformers", "llama.cpp", "onnxruntime"]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.models", description=__doc__)
    args = timing.parse_arguments(parser, PARTS, PEERS, rounds=7)
    isolation.prepare_process()
    print(f"Medians on {timing.THREADS} threads of {timing.processor()}.\n")
    timing.print_heading("Work", "Engine", "Tokens/s", "Tilestitch's speed-up")
    with ts.options(threads=timing.THREADS):
        for name in args.names:
            PARTS[name](args.peers, args.rounds)


if __name__ == "__main__":
    main()
