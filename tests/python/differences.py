"""Compares gradients with central differences of the plain function."""

import copy

import numpy as np

import tilestitch as ts


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def slope_along(f, args, position, direction, step):
    ends = []
    for signed in (step, -step):
        moved = list(copy.deepcopy(args))
        moved[position] = moved[position] + signed * direction
        ends.append(f(*moved))
    return (ends[0] - ends[1]) / (2 * step)


def check_gradients(f, *args, dynamic=True, tolerance=2e-5):
    """Also that the value, and what is written to the arguments, are the plain function's."""
    argnums = tuple(i for i, x in enumerate(args) if np.asarray(x).dtype.kind == "f")
    ours, plain = copy.deepcopy(args), copy.deepcopy(args)
    compiled = ts.jit(ts.value_and_grad(f, argnums), dynamic=dynamic)
    value, gradients = compiled(*ours)
    np.testing.assert_allclose(value, f(*plain), rtol=1e-9, atol=1e-12)
    for got, want in zip(ours, plain, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-12)
    for position, gradient in zip(argnums, gradients, strict=True):
        assert np.shape(gradient) == np.shape(args[position])
        direction = noise(*np.shape(gradient), seed=position + 1)
        scale = np.abs(gradient * direction).sum() + 1e-3 * (1 + abs(value))
        # A function that is steep needs the shorter step.
        slopes = (slope_along(f, args, position, direction, step) for step in (1e-6, 1e-8))
        found = np.sum(gradient * direction)
        assert any(abs(found - slope) <= tolerance * scale for slope in slopes), (position, found)
