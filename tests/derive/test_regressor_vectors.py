"""A partitioned vector, in each way of writing it, against least squares."""

import pickle
import runpy
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sympy as sp

import symgen as sg
from tests.derive.joints import two_vectors, vector_and_number

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(80, 5)) @ RANDOM.normal(size=(5, 5)) + 3
NORMAL = sg.catalog.multivariate_normal
(VECTOR,) = NORMAL.data


def least_squares(target):
    """The other columns, the fitted values, and the mean square error."""
    rest = np.delete(ROWS, target, axis=1)
    design = np.column_stack([np.ones(len(ROWS)), rest])
    fitted = design @ np.linalg.lstsq(design, ROWS[:, target])[0]
    return rest, fitted, ((ROWS[:, target] - fitted) ** 2).sum() / len(ROWS)


@cache
def last_entry():
    return sg.regressor(NORMAL, -1)


def test_the_results_are_the_regression_and_the_schur_complement():
    found = last_entry()
    named = {str(s): s for s in (found.conditional_variance * found.conditional_mean).atoms(sp.MatrixSymbol)}
    xx, yx, yy = (named[f"Sigma_{blocks}"] for blocks in ("xx", "yx", "yy"))
    assert (
        (found.conditional_mean - named["mu_y"] - yx * xx.I * (named["x"] - named["mu_x"]))
        .expand()
        .doit()
        .is_ZeroMatrix
    )
    assert (found.conditional_variance - yy + yx * xx.I * yx.T).doit().is_ZeroMatrix
    assert found.check("conditional_mean", "mu_y + Sigma_yx Sigma_xx^-1 (x - mu_x)").status == "correct"
    assert found.check("conditional_mean", "mu_y + Sigma_yx Sigma_xx (x - mu_x)").status == "wrong"


@pytest.mark.parametrize(
    ("joint", "target", "places"),
    [
        (NORMAL, VECTOR[1], 1),
        (NORMAL, [4, 0], [4, 0]),
        (sg.catalog.multivariate_normal_precision, slice(3, None), [3, 4]),
    ],
)
def test_one_vector(joint, target, places):
    rest, fitted, risk = least_squares(places)
    fit = sg.regressor(joint, target).compile().fit(ROWS)
    assert fit.predict(x=rest) == pytest.approx(fitted)
    assert fit.predict(ROWS) == pytest.approx(fitted)
    assert fit.risk == pytest.approx(risk)


def test_a_column_by_name(tmp_path):
    frame, (_, fitted, risk) = pd.DataFrame(ROWS, columns=list("abcde")), least_squares(2)
    regressor = sg.regressor(NORMAL, "c").compile()
    exported = runpy.run_path(regressor.save(tmp_path / "named.py"))
    for fit in (pickle.loads(pickle.dumps(regressor.fit(frame))), exported["fit"](frame)):
        assert fit.predict(x=frame[list("edba")]) == pytest.approx(fitted)
        assert fit.risk == pytest.approx(risk)
    with pytest.raises(sg.SymgenError, match="no column names"):
        regressor.fit(ROWS)
    with pytest.raises(sg.SymgenError, match="column 'a'"):
        regressor.fit(frame).predict(frame[list("bcde")])


@pytest.mark.parametrize("form", ["stacked", "stacked deviations", "stacked precision", "precision"])
def test_two_vectors(form):
    rest, fitted, risk = least_squares([3, 4])
    found, data = sg.regressor(two_vectors(form), "y"), {"x": pd.DataFrame(rest, columns=[*"abc"]), "y": ROWS[:, 3:]}
    fit = found.compile().fit(data)
    assert fit.predict(x=rest) == pytest.approx(fitted)
    assert fit.predict(x=data["x"][[*"cab"]]) == pytest.approx(fitted)
    assert f"{risk:.6g}" in found.text(data=data)
    assert fit.risk == pytest.approx(risk)
    covariance = np.cov(ROWS.T, bias=True)
    name, whole = ("Lambda_xy", np.linalg.inv(covariance)) if "precision" in form else ("Sigma_xy", covariance)
    assert fit.params[name] == pytest.approx(whole[:3, 3:])


def test_a_marginal_times_a_conditional_read_backwards():
    W, Psi, prior = RANDOM.normal(size=(2, 3)), np.diag([1.0, 2]), np.eye(3) + 0.5
    values = {"mu_x": [1, 2, 3], "Sigma_xx": prior, "W": W, "b": [0, 1], "Psi": Psi}
    gain = prior @ W.T @ np.linalg.inv(W @ prior @ W.T + Psi)
    found = sg.regressor(two_vectors("chain"), "x")
    expected = [1, 2, 3] + gain @ (np.array([4, 4]) - W @ [1, 2, 3])
    assert found.lambdify("conditional_mean")([[4, 5]], **values)[0] == pytest.approx(expected)
    assert found.lambdify("risk")(**values) == pytest.approx(np.trace(prior - gain @ W @ prior))


@pytest.mark.parametrize("joint", [two_vectors("stacked", q=1), vector_and_number()], ids=["length one", "number"])
def test_one_number_from_a_vector(joint):
    rest, fitted, risk = least_squares(4)
    fit = sg.regressor(joint, "y").compile().fit({"x": rest, "y": ROWS[:, 4]})
    assert fit.predict(x=rest).ravel() == pytest.approx(fitted)
    assert fit.risk == pytest.approx(risk)


@pytest.mark.parametrize(("form", "letter"), [("stacked", "Sigma"), ("precision", "Lambda")])
def test_blocks_that_are_not_definite_together(form, letter):
    blocks = {f"{letter}_xx": [[1]], f"{letter}_xy": [[2]], f"{letter}_yy": [[1]]}
    with pytest.raises(sg.SymgenError, match="positive definite"):
        sg.regressor(two_vectors(form), "y").lambdify("risk")(mu_x=[0], mu_y=[0], **blocks)


def test_refusals():
    with pytest.raises(sg.SymgenError, match="leave at least one"):
        last_entry().lambdify("risk")(mu=[0], Sigma=[[1]])
    with pytest.raises(sg.SymgenError, match="not the target"):
        last_entry().lambdify("conditional_mean")(x=[[1, 2, 3, 4]], mu=np.zeros(3), Sigma=np.eye(3))
    with pytest.raises(sg.SymgenError, match="position 7, and x has 3"):
        sg.regressor(NORMAL, "7").lambdify("risk")(mu=np.zeros(3), Sigma=np.eye(3))
    with pytest.raises(sg.SymgenError, match="no part of x"):
        sg.regressor(NORMAL, 1.5)
    with pytest.raises(sg.SymgenError, match="real column MatrixSymbol"):
        sg.regressor(sg.catalog.dirichlet, 0)
    stacked = two_vectors("stacked")
    with pytest.raises(sg.SymgenError, match="not a density"):
        sg.regressor(sg.Family(2 * stacked.density, data=stacked.data, params=stacked.params), "y")
