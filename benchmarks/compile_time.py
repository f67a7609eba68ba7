"""How compile time grows with a program. Run `python -m benchmarks.compile_time`.

The program is the Llama step, once or several times over, each time with other sizes so that few
kernels repeat. Times are processor seconds, the C++ compiler's included, with nothing cached.
"""

import argparse
import os

import numpy as np

import tilestitch as ts
from tilestitch.models._layers import Linear
from tilestitch.models._llama_step import PAGE, Batch, Cache, Weights, step

LAYERS, HEADS, KV_HEADS = 2, 9, 3


def floats(*shape):
    return np.empty(shape, np.float32)


def model(dim):
    hidden, wide = HEADS * dim, 24 * dim
    weights = Weights(
        embedding=Linear(floats(1, 1000, hidden)),
        attention_norm=floats(LAYERS, hidden),
        qkv=Linear(floats(LAYERS, hidden + 2 * KV_HEADS * dim, hidden)),
        output=Linear(floats(LAYERS, hidden, hidden)),
        mlp_norm=floats(LAYERS, hidden),
        gate=Linear(floats(LAYERS, wide, hidden)),
        up=Linear(floats(LAYERS, wide, hidden)),
        down=Linear(floats(LAYERS, hidden, wide)),
        final_norm=floats(hidden),
        head=None,
        frequencies=floats(dim // 2),
        eps=1e-5,
    )
    pages = LAYERS, 4, KV_HEADS
    return weights, Cache(floats(*pages, dim, PAGE), floats(*pages, PAGE, dim))


def steps(models, batch):
    return [step(weights, cache, batch) for weights, cache in models]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("copies", type=int, nargs="*", default=[1, 10])
    os.environ["TILESTITCH_CACHE_MB"] = "0"
    batch = Batch(*(np.zeros(shape, np.int32) for shape in (4, 4, 4, 3, 2, (2, 2))))
    for copies in parser.parse_args().copies:
        models = [model(64 + 16 * i) for i in range(copies)]
        before = os.times()
        ts.jit(steps, dynamic={"batch": True}).compile(models, batch)
        spent = np.subtract(os.times(), before)
        own, compiler = spent[:2].sum(), spent[2:4].sum()
        print(f"{copies:3} x the step: Tilestitch {own:6.2f} s, C++ compiler {compiler:6.2f} s")


if __name__ == "__main__":
    main()
