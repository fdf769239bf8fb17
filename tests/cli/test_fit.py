import math
import os
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

TABLE = "minutes,count\n1,2\n\n2,0\n4,1\n"
HEAD = "import sympy as sp\nimport symgen as sg\nx, y, t, a, b = sp.symbols('x y t a b')\n"
EXPOSURE = HEAD + (
    "model = sg.Family((a * t) ** y * sp.exp(-a * t) / sp.factorial(y), "
    "data={y: sg.Counts}, given={t: sg.Positive}, params={a: sg.Positive})"
)
PAIR = HEAD + (
    "model = sg.Family(a * b * sp.exp(-a * x - b * y), "
    "data={x: sg.Positive, y: sg.Positive}, params={a: sg.Positive, b: sg.Positive})"
)


def test_json_and_weights(symgen, write):
    fit = symgen.fit("exponential", write("t.csv", TABLE), "--weights", "count")
    assert (fit["params"], fit["n"]) == ({"lambda": 0.5}, 3)
    assert fit["log_likelihood"] == pytest.approx(3 * math.log(0.5) - 3)


def test_sheet_with_numbers_and_figure(symgen, write):
    result = symgen("fit", "exponential", write("t.csv", TABLE), "--column", "minutes", "-o", "fit.md")
    assert "0.42857" in result.stdout and "0.42857" in Path("fit.md").read_text()
    assert Path("fit-figure.png").exists()


def test_default_column(symgen, write):
    assert symgen.fit("exponential", write("t.csv", "id,X\n1,4\n"))["params"] == {"lambda": 0.25}
    assert symgen.fit("exponential", write("t.csv", ",minutes\n0,4\n"))["params"] == {"lambda": 0.25}
    assert "'minutes' and 'count'" in symgen.refusal("fit", "exponential", write("t.csv", TABLE))


def test_known_constant(symgen, write):
    path = write("t.csv", "hits\n2\n4\n")
    assert symgen.fit("binomial", path, "--known", "m=10")["params"] == {"p": pytest.approx(0.3)}
    assert "--known m=VALUE" in symgen.refusal("fit", "binomial", path)
    assert "--fix p=1" in symgen.refusal("fit", "binomial", path, "--known", "p=1")


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        ("t,y", ""),
        ("T,claims", "--given t"),
        ("years,y", "--given t=years"),
        ("years,n", "--given years --column n"),
    ],
)
def test_covariate(symgen, write, header, flags):
    fit = symgen.fit(write("m.py", EXPOSURE), write("t.csv", f"{header}\n1,2\n3,4\n"), *flags.split())
    assert fit["params"] == {"a": pytest.approx(1.5)}


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        ("y,x", ""),
        ("y,x", "--column y --column x"),
        ("v,u", "--column u --column v"),
        ("v,u", "--column y=v"),
    ],
)
def test_several_observed_variables(symgen, write, header, flags):
    fit = symgen.fit(write("m.py", PAIR), write("t.csv", f"{header}\n4,2\n"), *flags.split())
    assert fit["params"] == {"a": 0.5, "b": 0.25}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--column count", "t.csv, line 6, column 'count': x is -1"),
        ("--column minutes --weights count", "t.csv, line 6, column 'count': the weight is -1"),
        ("--column hours", "no column 'hours'. Its columns are 'minutes' and 'count'"),
        ("--column minutes --column count", "t.csv, line 6, column 'count': x is -1"),
        ("--column minutes --label count", "no use for --label. Add --what classifier"),
        ("--column minutes --shared lambda", "--what mle has no use for --shared"),
        ("--column minutes --given count", "no covariates"),
        ("--column minutes --intercept", "vector of covariates"),
        ("--encoding klingon", "no encoding"),
    ],
)
def test_refusals(symgen, write, flags, message):
    assert message in symgen.refusal("fit", "exponential", write("t.csv", TABLE + "5,-1\n"), *flags.split())


def test_old_faithful(symgen):
    if not (folder := os.environ.get("SYMGEN_REFERENCE_DATA")):
        pytest.skip("SYMGEN_REFERENCE_DATA does not name the folder with faithful.csv")
    path = Path(folder, "faithful.csv")
    shape, _, scale = stats.gamma.fit(np.loadtxt(path, delimiter=",", skiprows=1)[:, 1], floc=0)
    fit = symgen.fit("gamma", path, "--column", "waiting")
    assert fit["n"] == 272 and fit["params"] == pytest.approx({"alpha": shape, "beta": 1 / scale})


def test_first_values_reach_the_search(symgen, write):
    path = write("t.csv", "x\n" + "\n".join(map(str, [0, 1, 2.5, 20, 21, 22.5, 40, 41, 42.5])))
    mixture = ("normal", path, "--what", "mixture", "--components", 2, "--start", "sigma=5,5")
    assert symgen.fit(*mixture, "--start", "mu=1,30")["params"]["mu"][0] < 5
    assert symgen.fit(*mixture, "--start", "mu=10,41")["params"]["mu"][0] > 5
    assert "Wrote" in symgen("fit", "cauchy", path, "--start", "mu=20", "-o", "fit.md").stderr
    assert "outside its space" in symgen.refusal("fit", "cauchy", path, "--start", "gamma=-1")
