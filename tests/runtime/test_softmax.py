"""Sums of exponentials over an index, at predictors whose exponentials are beyond the floats."""

import numpy as np
import pytest
import sympy as sp
from scipy import special

import symgen as sg

y, j, k, K, d, a = sp.symbols("y j k K d a")
table, x = sp.IndexedBase("W", shape=(K, d)), sp.IndexedBase("x", shape=(d,))
W, ROWS = np.array([[0, 0], [1, 2.0], [3, -1]]), np.array([[1, 1.0], [500, 100], [-900, -1000], [1e6, 1e6]])


def score(label):
    return sp.exp(sp.Sum(table[label, j] * x[j], (j, 1, d)))


@pytest.fixture(scope="module")
def softmax():
    declared = {"given": {x: sg.Real}, "params": {table: sg.Real}, "constraints": [sp.Eq(table[1, j], 0)]}
    return sg.mle(sg.Family(score(y) / sp.Sum(score(k), (k, 1, K)), data={y: sg.Categories(K)}, **declared)).compile()


def test_predictions_densities_gradients_and_draws(softmax):
    logs, labels = special.log_softmax(ROWS @ W.T, axis=1), [0, 1, 2, 2]
    assert softmax.predict(x=ROWS, W=W) == pytest.approx(np.exp(logs), 1e-9, abs=1e-300)
    assert softmax.predict(x=ROWS[:1], W=W) == pytest.approx(np.exp(logs[:1]), 1e-12)
    assert softmax.log_density(labels, x=ROWS, W=W) == pytest.approx(logs[range(4), labels], 1e-9)
    assert softmax.gradient(labels, x=ROWS, W=W)["W"] == pytest.approx((np.eye(3)[labels] - np.exp(logs)).T @ ROWS)
    assert softmax.sample(x=ROWS[1:], W=W, seed=0).tolist() == [2, 0, 1]


def test_a_far_row_that_is_predicted_surely_does_not_move_a_fit(softmax):
    random = np.random.default_rng(0)
    rows = random.normal(size=(200, 2))
    labels = (rows @ W.T + random.gumbel(size=(200, 3))).argmax(axis=1)
    near, far = softmax.fit(labels, x=rows), softmax.fit([*labels, 2], x=[*rows, [2000, -2000]])
    assert far.params["W"] == pytest.approx(near.params["W"], 1e-6)
    assert far.stderr["W"][1:] == pytest.approx(near.stderr["W"][1:], 1e-6)


@pytest.mark.parametrize("outside", [1, pytest.param(0, marks=pytest.mark.sweep)])
def test_a_weighted_sum_with_and_without_a_reference_term(outside):
    size, offered = sp.IndexedBase("x", shape=(d,)), sp.IndexedBase("v", shape=(d,))
    total = outside + sp.Sum(offered[j] * sp.exp(a * size[j]), (j, 1, d))
    chance = offered[1] * sp.exp(a * size[1]) / total
    given = {size: sg.Real, offered: sg.Positive}
    family = sg.Family(chance**y * (1 - chance) ** (1 - y), data={y: sg.Binary}, given=given, params={a: sg.Real})
    weights = np.array([[1, 2.0], [3, 1], [1, 1], [1, 4]])
    logs = np.column_stack([2 * ROWS + np.log(weights), np.zeros((4, outside))])
    found = sg.mle(family).compile().predict(x=ROWS, v=weights, a=2)
    assert found == pytest.approx(special.softmax(logs, axis=1)[:, 0], 1e-9, abs=1e-300)
