"""Minima at the kink of a norm."""

import numpy as np
import pytest
import sympy as sp

import symgen as sg

d, h, y, a = sp.symbols("d h y a")
x, w, z, v = (sp.MatrixSymbol(name, size, 1) for name, size in zip("xwzv", (d, d, h, h), strict=True))


def norm(vector):
    return sp.sqrt(sp.Trace(vector.T * vector))


def test_the_group_lasso_sets_a_group_to_zero():
    loss, real = (y - sp.Trace(w.T * x) - sp.Trace(v.T * z)) ** 2 / 2, dict.fromkeys
    roles = {"data": {y: sg.Real}, "given": real([x, z], sg.Real), "params": real([w, v], sg.Real)}
    lasso = sg.minimise(sg.Risk(loss, penalty=a * (norm(w) + norm(v)), known={a: sg.Positive}, **roles))
    assert "subgradient" in lasso.text()
    for unit in (1, 1e-7, 1e7):
        fit = lasso.compile().fit(np.array([3, 4, 1, 1]) * unit, x=np.eye(4)[:, :2], z=np.eye(4)[:, 2:], a=4 * unit)
        assert fit.params["w"] / unit == pytest.approx([0.6, 0.8], 1e-9) and not fit.params["v"].any()
        assert fit.objective / unit**2 - 13 <= fit.gap / unit**2 + 1e-14 < 1e-7


def test_the_geometric_median_may_be_an_observation():
    median = sg.minimise(sg.Risk(norm(x - w), data={x: sg.Real}, params={w: sg.Real})).compile()
    assert median.fit([[1, 2], [9, 2.5], [-5, 2.1]]).params["w"] == pytest.approx([1, 2], 1e-9)
