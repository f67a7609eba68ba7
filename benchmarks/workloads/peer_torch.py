"""The workloads in eager PyTorch, with its fused operators. They take tensors."""

import torch
import torch.nn.functional as F


def add_rmsnorm(x, residual, weight):
    return F.rms_norm(x + residual, weight.shape, weight, 1e-6)


def softmax(x):
    return torch.softmax(x, dim=-1)


def linear(x, w):
    return F.linear(x, w)


def swiglu(x, gate, up, down):
    return F.linear(F.silu(F.linear(x, gate), inplace=True).mul_(F.linear(x, up)), down)


def paged_decode(q, keys, values, table, lengths):
    """One fused attention a sequence: padding them all to the longest would cost far more."""
    page = keys.shape[2]
    out = torch.empty_like(q)
    for b, length in enumerate(lengths.tolist()):
        pages = table[b, : -(-length // page)]
        k, v = (
            cache.index_select(0, pages).transpose(0, 1).flatten(1, 2)[None, :, :length]
            for cache in (keys, values)
        )
        out[b] = F.scaled_dot_product_attention(q[b, None], k, v)[0]
    return out


def ragged_prefill(q, k, v, starts):
    out = torch.empty_like(q)
    lengths = starts.diff().tolist()
    for o, *qkv in zip(
        *(x.transpose(0, 1)[None].split(lengths, 2) for x in (out, q, k, v)), strict=True
    ):
        o.copy_(F.scaled_dot_product_attention(*qkv, is_causal=True))
    return out


def moe(x, router, gate, up, down, expert=swiglu):
    weights, chosen = softmax(F.linear(x, router)).topk(2)
    order = chosen.flatten().argsort(stable=True)
    counts = chosen.flatten().bincount(minlength=len(router)).tolist()
    groups = x[order // 2].split(counts)
    answers = torch.cat([expert(rows, gate[e], up[e], down[e]) for e, rows in enumerate(groups)])
    answers *= weights.flatten()[order, None]
    return torch.zeros_like(x).index_add_(0, order // 2, answers)


def delta_rule(q, k, v, decay, beta):
    """All heads at once, in place."""
    _, heads, dim = q.shape
    out = torch.empty_like(v)
    state = q.new_zeros(heads, dim, dim)
    rows = (x.unsqueeze(2) for x in (q, k, v, out, decay[..., None], beta[..., None]))
    for q_t, k_t, v_t, out_t, decay_t, beta_t in zip(*rows, strict=True):
        state *= decay_t
        state.addcmul_(k_t.mT, torch.baddbmm(v_t, k_t, state, alpha=-1).mul_(beta_t))
        torch.bmm(q_t, state, out=out_t)
    return out


def heat_step(a, b):
    inner = b[1:-1, 1:-1]
    torch.add(a[:-2, 1:-1], a[2:, 1:-1], out=inner)
    inner.add_(a[1:-1, :-2]).add_(a[1:-1, 2:]).mul_(0.25)


def heat(a, b, steps, step=heat_step):
    for _ in range(steps):
        step(a, b)
        a, b = b, a


def cholesky(a):
    """The transpose is in LAPACK's column order, so this factors in place."""
    torch.linalg.cholesky(a.T, upper=True, out=a.T)


def conjugate_gradient(a, b):
    x, r, p = torch.zeros_like(b), b.clone(), b.clone()
    error = float(r @ r)
    while error > 1e-20:
        ap = torch.mv(a, p)
        step = error / float(p @ ap)
        x.add_(p, alpha=step)
        r.sub_(ap, alpha=step)
        last, error = error, float(r @ r)
        torch.add(r, p, alpha=error / last, out=p)
    return x
