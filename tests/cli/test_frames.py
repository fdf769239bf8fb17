"""Formulas, censoring and the comparison of families, from a table."""

import json

import numpy as np
import pytest

TRIAL = "weeks,relapsed,arm\n3,1,a\n5,0,a\n4,1,a\n8,1,b\n12,0,b\n20,1,b\n"
MODEL = ("exponential", "trial.csv", "--link", "lambda=log")


def test_a_censored_regression_has_each_arms_rate(symgen, write):
    write("trial.csv", TRIAL + "7,1,\n")
    write("new.csv", "Arm\nb\na\n")
    flags = ("--formula", "weeks ~ arm", "--event", "relapsed", "--missing", "drop", "--errors", "robust")
    found = symgen.fit(*MODEL, *flags, "--predict", "new.csv", "-o", "table.csv", "-o", "sheet.md")
    assert found["params"]["w_lambda"] == pytest.approx(np.log([2 / 12, 12 / 40]))
    assert found["predictions"]["prediction"] == pytest.approx([20, 6])
    assert (found["columns"], found["dropped"]) == ({"x_lambda": ["Intercept", "arm[T.b]"]}, 1)
    assert write("empty", "").with_name("table.csv").read_text().startswith("parameter,estimate,stderr,z,p_value,")


def test_text_among_the_covariates_is_told_about_formulas(symgen, write):
    write("trial.csv", TRIAL)
    words = symgen.refusal("fit", "linear_regression", "trial.csv", "--column", "weeks", "--given", "arm")
    assert "--formula" in words and "drop" not in words


def test_compare_ranks_the_named_families(symgen, write):
    write("trial.csv", TRIAL)
    flags = ("--column", "weeks", "--event", "relapsed", "--family", "exponential", "--json")
    found = json.loads(symgen("compare", "trial.csv", *flags).stdout)
    assert found["exponential"]["log_likelihood"] == pytest.approx(4 * np.log(4 / 52) - 4)


@pytest.mark.thorough
@pytest.mark.parametrize("end", ["", "inf"])
def test_an_empty_end_is_open(symgen, write, end):
    write("visits.csv", f"lower,upper\n1,1\n3,{end}\n2,2\n")
    assert symgen.fit("exponential", "visits.csv", "--censored", "right")["params"]["lambda"] == pytest.approx(1 / 3)
