"""A new process's time to compile or load the model step, and its peak memory in generating."""

import dataclasses
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tilestitch.models._batching import pages_for
from tilestitch.models.llama import Llama

PROMPT_TOKENS, NEW_TOKENS = 512, 32


def startup(model):
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "filled"):
            print(f"\nWith the cache {state}: ", end="", flush=True)
            variables = os.environ | {"TILESTITCH_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-m", __name__, model], env=variables, check=True)


def peak_bytes():
    """`getrusage` would count the parent's peak too."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def bytes_in(tree):
    if dataclasses.is_dataclass(tree) and not hasattr(tree, "nbytes"):
        return sum(map(bytes_in, vars(tree).values()))
    return getattr(tree, "nbytes", 0)


def main(name):
    interpreter = peak_bytes()
    model = Llama(name)
    start = time.perf_counter()
    tokens = model.generate([range(PROMPT_TOKENS)], max_tokens=NEW_TOKENS, ignore_end=True)
    seconds = time.perf_counter() - start
    list(tokens)
    used = peak_bytes() - interpreter
    cache = model._new_cache(pages_for(PROMPT_TOKENS + NEW_TOKENS))
    needed = bytes_in(model._weights) + bytes_in(cache)
    print(
        f"the step is ready in {seconds:.2f} s, and peak memory above the interpreter's is "
        f"{used / 1e6:.0f} MB, {used / needed:.2f}x weights and KV cache."
    )


if __name__ == "__main__":
    main(sys.argv[1])
