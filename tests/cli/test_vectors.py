"""Columns and constants as vectors and labels, through real models."""

import runpy

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
HOMES = pd.DataFrame(RANDOM.normal(size=(30, 3)), columns=["area", "price", "age"])
ROWS = HOMES.to_numpy()


@pytest.fixture
def homes(write):
    return write("homes.csv", HOMES.to_csv())


def test_a_vector_takes_the_unused_columns(symgen, homes):
    fit = symgen.fit("multivariate_normal", homes)
    assert fit["columns"] == {"x": ["area", "price", "age"]}
    np.testing.assert_allclose(fit["params"]["Sigma"], np.cov(ROWS.T, bias=True))


@pytest.mark.parametrize("flags", ["--column age --column area", "--column x=age --column 2"])
def test_a_scalar_in_several_columns_is_independent_copies(symgen, homes, flags):
    fit = symgen.fit("normal", homes, *flags.split())
    assert fit["params"]["sigma"] == pytest.approx(ROWS[:, [2, 0]].std(axis=0))


@pytest.mark.parametrize(
    ("given", "columns"), [("", [0, 2]), ("--given age --given x=area", [0, 2]), ("--given age", [2])]
)
def test_covariates_follow_the_intercept(symgen, homes, given, columns):
    fit = symgen.fit("linear_regression", homes, "--column", "price", "--intercept", *given.split())
    names = fit["columns"]["x"]
    assert names[0] == "intercept" and sorted(names[1:]) == sorted(HOMES.columns[columns])
    design = HOMES.assign(intercept=1.0)[names].to_numpy()
    assert fit["params"]["w"] == pytest.approx(np.linalg.lstsq(design, ROWS[:, 1])[0])


def test_a_regression_predicts_from_columns_in_any_order(symgen, homes, write):
    new = write("new.csv", "AGE;Area\n1;0\n0;2,5\n")
    fit = symgen.fit("linear_regression", homes, "--column", "price", "--intercept", "--predict", new)
    intercept, area, age = fit["params"]["w"]
    assert fit["predictions"]["prediction"] == pytest.approx([intercept + age, intercept + 2.5 * area])


def test_two_vectors_are_not_guessed(symgen, homes):
    assert "--column" in symgen.refusal("fit", "multivariate_regression", homes)
    fit = symgen.fit("multivariate_regression", homes, "--column", "price", "--column", "age")
    np.testing.assert_allclose(fit["params"]["W"], np.linalg.lstsq(ROWS[:, :1], ROWS[:, 1:])[0].T)


def test_categories_take_labels(symgen, write):
    path = write("t.csv", "kind\noak\nash\noak\noak\n")
    fit = symgen.fit("categorical", path)
    assert (fit["categories"], fit["params"]["p"]) == (["ash", "oak"], [0.25, 0.75])
    assert symgen.fit("categorical", path, "--categories", "oak,elm,ash")["params"]["p"] == [0.75, 0, 0.25]
    assert "line 3" in symgen.refusal("fit", "categorical", path, "--categories", "oak,elm")


def test_a_label_as_a_covariate(symgen, write):
    fit = symgen.fit(
        "poisson_by_group", write("t.csv", "ward,falls\n10,1\n2,4\n10,2\n"), *["--column", "falls", "--given", "ward"]
    )
    assert (fit["categories"], fit["params"]["lambda"]) == ([2, 10], [4, 1.5])


def test_a_chain_takes_the_row_above_within_each_sequence(symgen, write):
    path = write("t.csv", "who,state\n1,a\n1,a\n1,b\n2,b\n2,a\n3,a\n")
    flags = ["--column", "state", "--previous", "prev"]
    assert symgen.fit("markov_chain", path, *flags, "--sequence", "who")["params"]["A"] == [[0.5, 0.5], [1, 0]]
    assert symgen.fit("markov_chain", path, *flags)["n"] == 5
    assert "--previous prev" in symgen.refusal("fit", "markov_chain", path, "--column", "state")
    path.write_text(path.read_text() + "1,b\n")
    assert "line 8" in symgen.refusal("fit", "markov_chain", path, *flags, "--sequence", "who")


def test_counts_and_their_known_total(symgen, write):
    path = write("t.csv", "a,b\n1,3\n2,2\n")
    assert symgen.fit("multinomial", path, "--known", "m=4")["params"]["p"] == [0.375, 0.625]
    assert "line 2" in symgen.refusal("fit", "multinomial", path, "--known", "m=5")


def test_fixed_vectors_and_matrices(symgen, homes):
    fit = symgen.fit("multivariate_normal", homes, "--fix", "mu=1,0,1/2")
    deviations = ROWS - [1, 0, 0.5]
    np.testing.assert_allclose(fit["params"]["Sigma"], deviations.T @ deviations / len(ROWS))
    assert "its space" in symgen.refusal("fit", "multivariate_normal", homes, "--fix", "Sigma=1,2;2,1")
    assert "rows of one length" in symgen.refusal("fit", "multivariate_normal", homes, "--fix", "Sigma=1,0;1")
    assert "agree" in symgen.refusal("fit", "multivariate_normal", homes, "--fix", "mu=1,0")


def test_an_exported_estimator_carries_a_fixed_array(symgen):
    symgen("compile", "normal", "--independent", "--fix", "mu=0,1", "-o", "fixed_fit.py")
    assert runpy.run_path("fixed_fit.py")["fit"]([[3, 1], [-3, 3]]).params["sigma"] == pytest.approx([3, 2**0.5])
