"""Trains attention pooling over sequences of different lengths, with no padding, in PyTorch.

The task is to name the largest token of each sequence.
"""

import numpy as np
import torch

import tilestitch as ts
from tilestitch.torch import custom_op

TOKENS, WIDTH = 24, 16


@custom_op
@ts.jit(dynamic={"x": 0, "starts": 0})
def pool(x, query, starts):
    out = np.empty((len(starts) - 1, x.shape[1]), x.dtype)
    for s in range(len(out)):
        rows = x[starts[s] : starts[s + 1]]
        out[s] = ts.softmax(rows @ query) @ rows
    return out


def batch():
    lengths = torch.randint(1, 12, (64,))
    tokens = torch.randint(TOKENS, (int(lengths.sum()),))
    largest = torch.stack([sequence.max() for sequence in tokens.split(lengths.tolist())])
    return tokens, torch.nn.functional.pad(lengths.cumsum(0), (1, 0)), largest


def train():
    """Gives the loss on unseen sequences before and after."""
    torch.manual_seed(0)
    embedding, head = torch.nn.Embedding(TOKENS, WIDTH), torch.nn.Linear(WIDTH, TOKENS)
    query = torch.nn.Parameter(torch.zeros(WIDTH))
    optimiser = torch.optim.Adam([*embedding.parameters(), *head.parameters(), query], lr=0.03)

    def loss():
        tokens, starts, largest = batch()
        logits = head(pool(embedding(tokens), query, starts))
        return torch.nn.functional.cross_entropy(logits, largest)

    first = loss().item()
    for _ in range(400):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
    return first, loss().item()


if __name__ == "__main__":
    print("loss from {:.3f} to {:.3f}".format(*train()))
