"""Each rewrite rule for indices and matrices: it changes the expression, and the witness finds the same value."""

import numpy as np
import pytest
import sympy as sp

from symgen.algebra.averages import average, open_averages
from symgen.algebra.indexed import (
    Across,
    Delta,
    Entry,
    Over,
    bind,
    by_category,
    fresh_index,
    looked_up,
    over,
    substituted,
)
from symgen.algebra.logs import log_of
from symgen.algebra.matrices import (
    Det,
    Eye,
    Inv,
    Tp,
    Tr,
    determinant,
    inverse,
    normal,
    product,
    spread_out,
    trace,
    transpose,
)
from symgen.algebra.matrix_calculus import merged_means
from symgen.algebra.nodes import Avg, mean_of
from symgen.algebra.predictor import ETA, concavity
from symgen.algebra.signs import Signs
from tests.algebra.concrete import MODEL, NODES, SIZES, assert_close, value, values_at

K, d, g, y, s, x, u, v, A, B, S, W = (NODES[name] for name in "KdgysxuvABSW")
j, r = fresh_index(K), fresh_index(K)
(free,) = NODES["p"].indices


def p(index):
    return Entry(NODES["p"].symbol, index)


def T(*indices):
    return Entry(NODES["T"].symbol, *indices)


def summed(body, index=j):
    """With no rule applied."""
    return bind(Over, body, index)


def by_over(body):
    return summed(body), over(body, j)


def by_average(row):
    return mean_of(row), average(row)


def rewritten(rule, expr, *others):
    return expr, rule(expr, *others)


INDEXED = {
    "a sum distributes": by_over(p(j) + T(j, j)),
    "a constant comes out": (summed(s * p(j) + s), over(s * (p(j) + 1), j)),
    "a constant is counted": by_over(s),
    "a delta contracts": by_over(Delta(j, free) * T(j, free) * p(j)),
    "every row has one category": by_over(Avg(Delta(g, j) * y)),
    "the shares add up to one": by_over(Avg(Delta(g, j))),
    "sums nest": (summed(summed(p(j) * T(j, r), r)), over(over(p(j) * T(j, r), r), j)),
    "a look-up is a sum": (Avg(y * sp.log(p(g))), Avg(by_category(y * sp.log(p(g)), {g: K}))),
    "a sum is a look-up": rewritten(looked_up, Avg(summed(Delta(g, j) * p(j) ** y))),
    "a mean goes inside a sum": by_average(summed(Delta(g, j) * sp.log(p(j)) * y)),
    "a square opens": rewritten(open_averages, Avg((y - p(free)) ** 2 * Delta(g, free)), [p(free)]),
    "the logarithm of a product": (sp.log(whole := bind(Across, p(j) ** s, j)), log_of(whole, MODEL.signs)),
    "a value captures no index": (
        summed(T(j, free) * s * T(j, j) / summed(T(j, r), r)),
        substituted(summed(T(j, free) * p(j)), {p(free): s * T(free, free) / summed(T(free, r), r)}),
    ),
}
MATRIX = {
    "a transposed product reverses": (Tp(A * B * W), transpose(A * B * W)),
    "a transpose undoes itself": rewritten(normal, Tp(Tp(W))),
    "a definite matrix is symmetric": (Tp(S), transpose(S)),
    "a transpose passes an inverse": (Tp(Inv(A)), transpose(Inv(A))),
    "a transpose passes a sum": (Tp(A + s * B), transpose(A + s * B)),
    "a transpose passes a mean": (Tp(outer := mean_of(x * Tp(u) * y)), transpose(outer)),
    "an inverted product reverses": (Inv(s * A * B), inverse(s * A * B)),
    "an inverse cancels": (B * A * Inv(A) * W, product(B, A, Inv(A), W)),
    "an identity drops out": (A * Eye(d) * u, product(A, Eye(d), u)),
    "an inner product is a number": (u * Tp(v) * A * u, product(u, Tp(v), A, u)),
    "a bracket turns round": (A * mean_of(y * (u - x)), A * mean_of(y * product(u - x))),
    "a number spreads": rewritten(spread_out, s * (A + B)),
    "the trace is linear": (Tr(A + s * B), trace(A + s * B)),
    "the trace is cyclic": (Tr(A * B * Inv(S)), trace(A * B * Inv(S))),
    "the trace ignores a transpose": (Tr(Tp(B) * Tp(A)), trace(Tp(B) * Tp(A))),
    "the trace of an outer product": (Tr(A * u * Tp(v)), trace(A * u * Tp(v))),
    "the trace of the identity": (Tr(Eye(d)), trace(Eye(d))),
    "a determinant multiplies": (Det(A * Tp(B)), determinant(A * Tp(B))),
    "a number leaves a determinant": (Det(s * A), determinant(s * A)),
    "the determinant of an inverse": (Det(Inv(A)), determinant(Inv(A))),
    "constant matrices leave a mean": by_average(A * x * Tp(x) * W),
    "a mean goes inside a trace": by_average(Tr(Tp(u) * A * x)),
    "means of one vector merge": rewritten(merged_means, mean_of(y * x) - mean_of(sp.exp(y) * x)),
}
RULES = INDEXED | MATRIX


@pytest.mark.parametrize("name", RULES)
def test_a_rule_keeps_the_value_at_every_size(name):
    before, after = RULES[name]
    indices = [free] if before.has(free) else []
    assert before != after
    for sizes in SIZES:
        values = values_at(sizes, np.random.default_rng(0))
        assert_close(value(after, values, indices), value(before, values, indices))


def test_the_logarithm_of_a_product_with_two_negative_numbers():
    product = s * sp.sin(4) / (1 - sp.sqrt(2))
    values = values_at(SIZES[0], np.random.default_rng(0))
    assert_close(value(log_of(product, MODEL.signs), values), value(sp.log(product), values))


def test_a_wrong_rule_is_noticed():
    values = values_at(SIZES[1], np.random.default_rng(0))
    with pytest.raises(AssertionError):
        assert_close(value(Tp(A) * Tp(B), values), value(Tp(A * B), values))


@pytest.mark.parametrize(
    ("chance", "is_log_concave"),
    [
        (1 - sp.exp(-sp.exp(ETA)), True),
        (1 - sp.exp(-sp.exp(-ETA)), True),
        (2 - sp.exp(-sp.exp(ETA)), False),
        (1 + sp.exp(ETA), False),
        (sp.S.Half + sp.atan(ETA) / sp.pi, False),
    ],
)
def test_only_a_whole_tail_of_a_log_concave_function_is_proved_log_concave(chance, is_log_concave):
    assert (concavity(sp.log(chance), Signs({})) is not None) == is_log_concave
