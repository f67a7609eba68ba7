"""The same losses for PyTorch's autograd. `step` compiles a function, or leaves it as it is."""

import torch
import torch.nn.functional as F


def losses(step):
    @step
    def attention(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True).square().sum()

    def ragged_prefill(q, k, v, starts):
        parts = (x.transpose(0, 1)[None].split(starts.diff().tolist(), 2) for x in (q, k, v))
        return sum(attention(*sequence) for sequence in zip(*parts, strict=True))

    @step
    def expert(x, gate, up, down):
        return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)

    def moe(x, router, *experts):
        weights, chosen = F.linear(x, router).softmax(-1).topk(2)
        order = chosen.flatten().argsort(stable=True)
        groups = x[order // 2].split(chosen.flatten().bincount(minlength=len(router)).tolist())
        # Unlike an index, `unbind` makes no array of zeros for each expert's gradient.
        answers = torch.cat(list(map(expert, groups, *(w.unbind() for w in experts))))
        answers = answers * weights.flatten()[order, None]
        return torch.zeros_like(x).index_add(0, order // 2, answers).square().sum()

    @step
    def delta_step(state, q, k, v, decay, beta):
        state = state * decay
        state = torch.addcmul(state, k.mT, (v - k @ state) * beta)
        return state, q @ state

    def delta_rule(q, k, v, decay, beta):
        state, out = q.new_zeros(q.shape[1], q.shape[2], q.shape[2]), []
        rows = (x.unsqueeze(2).unbind() for x in (q, k, v, decay[..., None], beta[..., None]))
        for row in zip(*rows, strict=True):
            state, answer = delta_step(state, *row)
            out.append(answer)
        return torch.stack(out).square().sum()

    @step
    def diffuse(u, rate):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u + F.pad(rate * (around - 4 * u[1:-1, 1:-1]), (1, 1, 1, 1))

    def stencil(u, rate, steps):
        for _ in range(steps):
            u = diffuse(u, rate)
        return u.square().sum()

    @step
    def diagonal(older, old, cost):
        three = torch.stack([older[:, :-1], old[:, :-1], old[:, 1:]])
        return F.pad(cost - torch.logsumexp(-three, 0), (1, 0), value=1e9)

    def soft_warp(x, y):
        """A whole anti-diagonal of every pair at a time."""
        n, m = x.shape[1], y.shape[1]
        j = torch.arange(n + m - 1)[:, None] - torch.arange(n)
        costs = torch.where((j >= 0) & (j < m), (x[:, None] - y[:, j.clamp(0, m - 1)]) ** 2, 1e9)
        old = x.new_full((len(x), n + 1), 1e9)
        older = F.pad(old[:, 1:], (1, 0))
        for cost in costs.unbind(1):
            older, old = old, diagonal(older, old, cost)
        return old[:, -1].sum()

    @step
    def mlp(x, first, second, third):
        return F.linear(F.linear(F.linear(x, first).relu(), second).relu(), third).square().sum()

    return {f.__name__: f for f in (ragged_prefill, moe, delta_rule, stencil, soft_warp, mlp)}


def prepare(name, args, real, compiles):
    """A call that gives the value and the gradients."""
    dynamic = name in ("ragged_prefill", "moe")
    loss = losses(torch.compile(dynamic=dynamic) if compiles else lambda f: f)[name]
    tensors = [x if isinstance(x, int) else torch.from_numpy(x) for x in args]
    inputs = [tensors[position].requires_grad_() for position in real]

    def call():
        value = loss(*tensors)
        return value.detach(), torch.autograd.grad(value, inputs)

    return call
