"""The products under `torch.compile`, with their weights frozen and their kernels autotuned."""

import torch
from torch._inductor import config

from . import peer_torch
from .prepared import with_prepared_weights


class Layer(torch.nn.Module):
    def __init__(self, function, weights):
        super().__init__()
        self.function = function
        self.weights = torch.nn.ParameterList(weights)

    def forward(self, x):
        return self.function(x, *self.weights)


def frozen(function):
    @with_prepared_weights
    def prepare(rows, *weights):
        compiled = torch.compile(Layer(function, weights).eval(), fullgraph=True, dynamic=False)
        compiled = torch.no_grad()(compiled)
        with config.patch(freezing=True, max_autotune=True):
            compiled(torch.randn(rows, weights[0].shape[1]))
        return compiled

    return prepare


linear = frozen(peer_torch.linear)
swiglu = frozen(peer_torch.swiglu)
