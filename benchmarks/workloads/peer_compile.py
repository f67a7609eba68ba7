"""The workloads that `torch.compile` takes as one graph, specialised to their shapes.

The others branch or loop on data, where it would compile again for every length.
"""

from functools import partial

import torch

from . import peer_torch

whole_graph = partial(torch.compile, fullgraph=True, dynamic=False)

add_rmsnorm = whole_graph(peer_torch.add_rmsnorm)
softmax = whole_graph(peer_torch.softmax)
linear = whole_graph(peer_torch.linear)
swiglu = whole_graph(peer_torch.swiglu)


@whole_graph
def heat_step(a, b):
    b[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])


heat = partial(peer_torch.heat, step=heat_step)
