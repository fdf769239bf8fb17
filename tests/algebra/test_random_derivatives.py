"""Gradients of random expressions, against finite differences of the expression as the user wrote it."""

import os

import numpy as np
import pytest
import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import holds
from symgen.verify.evaluate import central_difference, mp, value_of
from tests.algebra.concrete import (
    MODEL,
    SIZES,
    A,
    B,
    K,
    S,
    T,
    W,
    assert_close,
    d,
    j,
    p,
    q,
    r,
    s,
    translate,
    u,
    v,
    value,
    values_at,
)

SEEDS = range(int(os.environ.get("SYMGEN_EXPRESSIONS", 10)))


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def invertible(random):
    return pick(random, A, B, S, A.T, A.I, S.I, B.I.T, s * S, S + W * W.T, S + s * sp.Identity(d), (S + u * u.T).I)


def square(random, depth=2):
    if not depth:
        return pick(random, invertible(random), u * v.T, W * W.T)
    first, second = square(random, depth - 1), square(random, depth - 1)
    return pick(random, first * second, first - 2 * second, first.T, first * invertible(random))


def traces(random):
    inner = sp.Trace((u - A * v).T * square(random, 1) * pick(random, u, v, u - v))
    return sp.Trace(square(random)) + pick(random, inner, inner**2, sp.sin(inner), inner * sp.Trace(square(random, 1)))


def determinants(random):
    first, second = (sp.Determinant(invertible(random) * invertible(random)) for _ in range(2))
    gram = sp.Determinant(W.T * S.I * W + sp.Identity(W.cols))
    return sp.log(first**2) + pick(random, second, 1 / second, sp.log(gram), second * sp.Trace(square(random, 1)))


def entries(random, letters, depth):
    """Positive, so that any of them can go inside a logarithm."""
    first, last = (pick(random, *letters) for _ in range(2))
    if not depth:
        return pick(random, p[first], q[first], T[first, last], T[first, 1], s * p[last])
    left, right = entries(random, letters, depth - 1), entries(random, letters, depth - 1)
    inner = pick(random, sp.Sum, sp.Product)(entries(random, [*letters, r], 0), (r, 1, K))
    nested = left / inner if r not in letters else left / right
    return pick(random, left * right, left + right, sp.log(1 + left) * right, left**right, nested, nested)


def sums(random):
    first, second = (pick(random, sp.Sum, sp.Sum, sp.Product)(entries(random, [j], n), (j, 1, K)) for n in (2, 1))
    return pick(random, first + second, first * second, sp.log(first) - second)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("invent", [traces, determinants, sums])
def test_the_gradient_agrees_with_finite_differences(invent, seed):
    random = np.random.default_rng(seed)
    expr = invent(random)
    node, values = translate(expr), values_at(SIZES[1 + seed % 2], random)
    used = [variable for variable in MODEL.params if holds(node, [variable.symbol])]
    assert used
    for variable in used:
        name, direction = variable.name, random.normal(size=np.shape(values[variable.name]))
        direction = (direction + direction.T if variable.space.definite else direction).astype(object)
        slopes = value(gradient(node, variable.symbol), values, free_indices(variable.symbol))

        def along(t, name=name, direction=direction):
            return value_of(expr, {**values, name: values[name] + direction * t})

        assert_close(np.sum(np.resize(slopes, direction.shape) * direction), central_difference(along, mp.zero))
