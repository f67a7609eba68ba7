"""Workloads in PyTorch with fixed shapes: more arithmetic, but few launches and no waiting."""

import torch
import torch.nn.functional as F


def paged_decode(q, keys, values, table, lengths):
    pages = table.clamp(max=len(keys) - 1)
    k, v = (cache[pages].transpose(1, 2).flatten(2, 3) for cache in (keys, values))
    visible = torch.arange(k.shape[2], device=q.device) < lengths[:, None]
    return F.scaled_dot_product_attention(q, k, v, visible[:, None, None])


def moe(x, router, gate, up, down):
    """Every expert takes every token."""
    scores = torch.softmax(F.linear(x, router), dim=-1)
    weights, chosen = scores.topk(2)
    weights = torch.zeros_like(scores).scatter_(1, chosen, weights)
    answers = (F.silu(x @ gate.mT) * (x @ up.mT)) @ down.mT
    return (answers * weights.T[:, :, None]).sum(0)


def cholesky(a):
    """It does not wait to learn whether the matrix was positive definite."""
    a.copy_(torch.linalg.cholesky_ex(a).L)
