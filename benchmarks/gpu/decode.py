"""One sequence's decode step of a model with SmolLM2-135M's shape and random `bfloat16` weights.

The position moves on at each turn, as in real decoding. Tilestitch keeps activations and the cache
in `float32`; PyTorch has them in `bfloat16`, with fused projections and a cache of fixed size.
"""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F

import tilestitch as ts
from tilestitch.models._layers import Linear
from tilestitch.models._llama_step import PAGE, Batch, Cache, Weights, step

from ..random_model import DIM, EPS, HEADS, HIDDEN, INNER, KV_HEADS, LAYERS, VOCABULARY
from .measure import DEVICE, captured_for, compiled_for

PAGES = 8
#: Of the logits' norm. The peer rounds every activation to 8 bits.
TOLERANCE = 0.05


def layer(x, cos, sin, position, visible, keys, values, norms, qkv, output, gate_up, down):
    heads = F.linear(F.rms_norm(x, (HIDDEN,), norms[0], EPS), qkv).view(1, -1, 1, DIM)
    qk, v = heads.split([HEADS + KV_HEADS, KV_HEADS], 1)
    q, k = torch.addcmul(qk * cos, qk.roll(DIM // 2, -1), sin).split([HEADS, KV_HEADS], 1)
    keys.index_copy_(2, position, k)
    values.index_copy_(2, position, v)
    mixed = F.scaled_dot_product_attention(q.view(1, KV_HEADS, -1, DIM), keys, values, visible)
    x = torch.addmm(x, mixed.reshape(1, HIDDEN), output.T)
    gate, up = F.linear(F.rms_norm(x, (HIDDEN,), norms[1], EPS), gate_up).chunk(2, -1)
    return torch.addmm(x, F.silu(gate) * up, down.T)


class Decode:
    def __init__(self, small, activations=None):
        linear = partial(Linear, activations=activations)
        layers, vocabulary = (2, 512) if small else (LAYERS, VOCABULARY)
        torch.manual_seed(0)

        def normal(*shape, scale=1.0):
            return (torch.randn(shape, device=DEVICE) * scale).bfloat16()

        def matrices(outputs, inputs):
            return normal(layers, outputs, inputs, scale=inputs**-0.5)

        self.embedding = normal(vocabulary, HIDDEN)
        self.final_norm = 1 + normal(HIDDEN, scale=0.1)
        norms = 1 + normal(layers, 2, HIDDEN, scale=0.1)
        qkv, output = matrices((HEADS + 2 * KV_HEADS) * DIM, HIDDEN), matrices(HIDDEN, HIDDEN)
        gate_up, down = matrices(2 * INNER, HIDDEN), matrices(HIDDEN, INNER)
        keys, values = (normal(layers, 1, KV_HEADS, PAGES * PAGE, DIM) for _ in range(2))
        stacks = (keys, values, norms, qkv, output, gate_up, down)
        self.layers = [[stack[i].clone() for stack in stacks] for i in range(layers)]

        frequencies = 1e5 ** -(torch.arange(0, DIM, 2, device=DEVICE) / DIM)
        self.slots = torch.arange(PAGES * PAGE, device=DEVICE)
        angles = self.slots[:, None] * frequencies
        self.cos = angles.cos().repeat(1, 2).bfloat16()
        self.sin = torch.cat([-angles.sin(), angles.sin()], 1).bfloat16()
        self.inputs = torch.zeros(2, 1, dtype=torch.int64, device=DEVICE)

        gate, up = (linear(half.contiguous()) for half in gate_up.chunk(2, 1))
        self.weights = Weights(
            embedding=linear(self.embedding[None]),
            attention_norm=norms[:, 0].float(),
            qkv=linear(qkv),
            output=linear(output),
            mlp_norm=norms[:, 1].float(),
            gate=gate,
            up=up,
            down=linear(down),
            final_norm=self.final_norm.float(),
            head=None,
            frequencies=frequencies,
            eps=EPS,
            on_gpu=True,
        )
        keys, values = (
            x.float().view(layers, KV_HEADS, PAGES, PAGE, DIM).transpose(1, 2)
            for x in (keys, values)
        )
        self.cache = Cache(keys.mT.contiguous(), values.contiguous())
        self.step = ts.jit(step, dynamic={"batch": 0, "cache": 1})
        self.least_bytes = sum(x.nbytes for x in (self.embedding, *stacks[2:], keys, values))
        self.reset(0)
        self.want = self.peer("eager")().float()

    def reset(self, turn):
        position = (PAGES - 1) * PAGE + turn % PAGE
        columns = [7], [position], [PAGES - 1], [0, 1], [position + 1], [range(PAGES)]
        self.batch = Batch(*map(np.array, columns))
        self.host_inputs = torch.tensor([[7], [position]])

    def ours(self):
        return self.step(self.weights, self.cache, self.batch)

    def check(self, call):
        self.reset(0)
        error = (call().float() - self.want).norm() / self.want.norm()
        assert error < TOLERANCE, f"the logits are off by {error:.1%}"

    def forward(self, run_layer):
        token, position = self.inputs
        x, cos, sin = self.embedding[token], self.cos[position], self.sin[position]
        visible = torch.where(self.slots <= position, 0.0, -torch.inf).bfloat16()[None]
        for tensors in self.layers:
            x = run_layer(x, cos, sin, position, visible, *tensors)
        return F.linear(F.rms_norm(x, (HIDDEN,), self.final_norm, EPS), self.embedding)

    def peer(self, mode):
        """One layer is compiled, and serves all."""
        forward = captured_for(mode, partial(self.forward, compiled_for(mode, layer)))

        def call():
            self.inputs.copy_(self.host_inputs, non_blocking=True)
            return forward()

        return call

    def peers(self, mode):
        return {"decode": partial(self.peer, mode)}
