"""The same losses for `jax.jit`. It is told the lengths and the counts that it cannot compute."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


def ragged_prefill(q, k, v, starts):
    total = 0
    for first, last in itertools.pairwise(starts):
        own = (x[first:last] for x in (q, k, v))
        total += jnp.sum(jax.nn.dot_product_attention(*own, is_causal=True) ** 2)
    return total


def moe(x, router, gate, up, down, room):
    """Each expert's tokens are padded to the most that any has."""
    weights, chosen = jax.lax.top_k(jax.nn.softmax(x @ router.T), 2)
    flat = chosen.reshape(-1)
    place = jnp.cumsum(flat[:, None] == jnp.arange(len(router)), 0)[jnp.arange(len(flat)), flat] - 1
    rows = jnp.zeros((len(router), room, x.shape[1]), x.dtype).at[flat, place].set(x.repeat(2, 0))
    answers = (jax.nn.silu(rows @ gate.mT) * (rows @ up.mT)) @ down.mT
    return jnp.sum((answers[flat, place].reshape(len(x), 2, -1) * weights[..., None]).sum(1) ** 2)


def delta_rule(q, k, v, decay, beta):
    def step(state, row):
        q, k, v, decay, beta = row
        state = state * decay[:, None, None]
        error = (v - jnp.einsum("hi,hij->hj", k, state)) * beta[:, None]
        state = state + k[:, :, None] * error[:, None]
        return state, jnp.einsum("hi,hij->hj", q, state)

    start = jnp.zeros((q.shape[1], q.shape[2], q.shape[2]), q.dtype)
    return jnp.sum(jax.lax.scan(step, start, (q, k, v, decay, beta))[1] ** 2)


def stencil(u, rate, steps):
    def step(u, _):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u + jnp.pad(rate * (around - 4 * u[1:-1, 1:-1]), 1), None

    return jnp.sum(jax.lax.scan(step, u, length=steps)[0] ** 2)


def soft_warp(x, y):
    """A whole anti-diagonal of every pair at a time."""

    def step(carried, cost):
        older, old = carried
        three = jnp.stack([older[:, :-1], old[:, :-1], old[:, 1:]])
        new = cost - jax.nn.logsumexp(-three, 0)
        return (old, jnp.pad(new, ((0, 0), (1, 0)), constant_values=1e9)), None

    n, m = x.shape[1], y.shape[1]
    j = jnp.arange(n + m - 1)[:, None] - jnp.arange(n)
    costs = jnp.where((j >= 0) & (j < m), (x[:, None] - y[:, j.clip(0, m - 1)]) ** 2, 1e9)
    old = jnp.full((len(x), n + 1), 1e9, x.dtype)
    return jax.lax.scan(step, (old.at[:, 0].set(0), old), costs.swapaxes(0, 1))[0][1][:, -1].sum()


def mlp(x, first, second, third):
    return jnp.sum((jax.nn.relu(jax.nn.relu(x @ first.T) @ second.T) @ third.T) ** 2)


def prepare(name, args, real):
    """A call that gives the value and the gradients."""
    fixed = list(args[len(real) :])
    if name == "moe":
        fixed.append(np.bincount(np.argsort(-args[0] @ args[1].T)[:, :2].ravel()).max())
    compiled = jax.jit(jax.value_and_grad(lambda *x: globals()[name](*x, *fixed), real))
    arrays = [jnp.asarray(args[position]) for position in real]
    return lambda: jax.block_until_ready(compiled(*arrays))
