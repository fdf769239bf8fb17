"""Every verb from the command line, against plain NumPy and SciPy."""

import csv
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

CALLS = "day,calls\n1,0\n1,1\n1,2\n1,40\n1,44\n2,42\n2,38\n2,1\n2,0\n2,2\n"
BIRDS = "wing,kind,mass\n1,tit,10\n2,tit,14\n3,tit,12\n7,=jay,20\n8,=jay,26\n9,=jay,23\n"


def fit(symgen, path, flags):
    model, *rest = flags.split()
    return symgen.fit(model, path, *rest)


def test_posterior(symgen, write):
    path, flags = write("t.csv", CALLS), "poisson --column calls --what posterior"
    assert "--known a=VALUE --known b=VALUE" in symgen.refusal("fit", "poisson", path, *flags.split()[1:])
    found = fit(symgen, path, f"{flags} --known a=2 --known b=1 --interval 0.9 -o p.md")
    assert found["posterior"]["hyperparameters"] == {"a": 172, "b": 11}
    assert found["params"]["lambda"] == pytest.approx(171 / 11)
    assert found["interval"]["lambda"] == pytest.approx(stats.gamma(172, scale=1 / 11).interval(0.9))
    assert "172" in Path("p.md").read_text()


def test_one_number_for_every_entry_of_a_hyperparameter(symgen, write):
    path = write("t.csv", "x\na\na\na\nb\n")
    assert fit(symgen, path, "categorical --what posterior --known alpha=2")["params"]["p"] == pytest.approx(
        [4 / 6, 2 / 6]
    )


def test_fisher_fits_and_a_divergence_does_not(symgen, write):
    path = write("t.csv", "x\n1\n3\n")
    assert fit(symgen, path, "poisson --what fisher")["stderr"] == {"lambda": pytest.approx(1)}
    assert "fits no data" in symgen.refusal("fit", "poisson", path, "--what", "kl")


def test_a_prior_from_a_file(symgen, write):
    write(
        "prior.py",
        "import sympy as sp\nimport symgen as sg\nr = sp.Symbol('lambda')\n"
        "prior = sg.Family(sp.exp(-r), data={r: sg.Positive}, params={})\n",
    )
    found = fit(symgen, write("t.csv", CALLS), "poisson --column calls --what posterior --prior prior.py")
    assert found["params"]["lambda"] == pytest.approx(170 / 11)


def test_a_classifier_takes_the_other_columns_and_predicts(symgen, write):
    path, new = write("t.csv", BIRDS), write("new.csv", "Mass,Wing\n11,2\n24,8\n")
    flags = ["--what", "classifier", "--label", "kind", "--shared", "sigma", "--predict", new]
    found = symgen.fit("normal", path, *flags)
    assert (found["classes"], found["params"]["mu"]) == (["=jay", "tit"], [[8, 23], [2, 12]])
    assert found["params"]["sigma"] == pytest.approx(np.sqrt([4 / 6, 26 / 6]))
    assert found["coef"][0] == pytest.approx([-6 / (4 / 6), -11 / (26 / 6)])
    rows = list(csv.DictReader(symgen("fit", "normal", path, *flags).stdout.splitlines()))
    assert [row["prediction"] for row in rows] == ["tit", "'=jay"] and float(rows[0]["p(tit)"]) > 0.99
    new.write_text("mass,wing\n11,2\n24,\n")
    assert "new.csv, line 3, column 'wing'" in symgen.refusal("fit", "normal", path, *flags)


def test_a_classifier_of_sequences(symgen, write):
    rows = [*(f"u,slow,{page}" for page in "aaabbba"), *(f"v,fast,{page}" for page in "ababbaab")]
    path = write("t.csv", "\n".join(["who,kind,page", *rows]))
    flags = f"markov_chain --what classifier --label kind --sequence who --previous prev --predict {path.name}"
    found = fit(symgen, path, flags)
    assert found["predictions"]["sequence"] == ["u", "v"] and found["predictions"]["prediction"] == ["slow", "fast"]
    assert found["params"]["A"][1][0] == pytest.approx([2 / 3, 1 / 3])
    path.write_text(path.read_text() + "\nv,slow,a")
    assert "line 17, column 'kind'" in symgen.refusal("fit", "markov_chain", path, *flags.split()[1:])


def test_mixture(symgen, write):
    path = write("t.csv", CALLS)
    assert "--components K" in symgen.refusal("fit", "poisson", path, "--what", "mixture")
    found = fit(symgen, path, "poisson --column calls --what mixture --components 2 --seed 1 -o m.md")
    assert found["params"]["lambda"] == pytest.approx([1, 41]) and found["proportions"] == pytest.approx([0.6, 0.4])
    assert Path("m-figure.png").exists()


def test_hidden_markov_model_of_two_sequences(symgen, write):
    flags = "poisson --column calls --what hmm --states 2 --sequence day --predict t.csv"
    found = fit(symgen, write("t.csv", CALLS), flags)
    np.testing.assert_allclose(found["transitions"], [[0.8, 0.2], [1 / 3, 2 / 3]], atol=1e-6)
    assert found["predictions"]["prediction"] == [0, 0, 0, 1, 1, 1, 1, 0, 0, 0]


def test_standard_errors_and_intervals(symgen, write):
    path = write("t.csv", "x\n" + "0\n" * 20)
    found = fit(symgen, path, "bernoulli --interval 0.95")
    assert found["stderr"] == {"p": None} and found["interval"]["p"] == pytest.approx([0, 0.0915691], abs=1e-7)
    assert "0 to 0.091569" in symgen("fit", "bernoulli", path, "--interval", "0.95").stdout


def test_compile_a_classifier(symgen):
    symgen("compile", "exponential", "--what", "classifier", "-o", "rule.py")
    assert runpy.run_path("rule.py")["fit"]([1, 2, 30, 50], list("aabb")).predict([1, 60]).tolist() == ["a", "b"]


def test_a_regressor_predicts_the_column_that_new_rows_lack(symgen, write):
    rows = np.random.default_rng(0).normal(size=(20, 3))
    path = write("t.csv", "\n".join(["a,b,c", *(",".join(map(str, row)) for row in rows)]))
    write("new.csv", "c,b,a\n1,,0\n0,,2\n")
    assert "--target" in symgen.refusal("fit", "multivariate_normal", path, "--what", "regressor")
    found = fit(symgen, path, "multivariate_normal --what regressor --target b --predict new.csv")
    (intercept, a, c), (squares,), *_ = np.linalg.lstsq(np.c_[np.ones(20), rows[:, [0, 2]]], rows[:, 1])
    assert found["predictions"]["prediction"] == pytest.approx([intercept + c, intercept + 2 * a])
    assert found["risk"] == pytest.approx(squares / 20)


def test_moments_and_tests_of_hypotheses(symgen, tmp_path):
    (tmp_path / "x.csv").write_text("x\n1\n2\n6\n")
    assert symgen.fit("exponential", "x.csv", "--what", "moments")["params"] == pytest.approx({"lambda": 1 / 3})
    tests = symgen.fit("poisson", "x.csv", "--null", "lambda=2")["tests"]
    assert (tests["wald"]["statistic"], tests["score"]["statistic"]) == pytest.approx((1, 1.5))
    decision = symgen.fit(
        "poisson", "x.csv", "--null", "lambda=1", "--alternative", "lambda=greater", "--known", "lambda_1=2"
    )
    assert (decision["threshold"], decision["reject"]) == (7, True)
    sided = symgen.fit("poisson", "x.csv", "--null", "lambda=1", "--alternative", "lambda=greater")
    assert sided == decision | {"power": None}
    assert "Beta(1/2, 1/2)" in symgen("derive", "bernoulli", "--what", "posterior", "--prior", "jeffreys").stdout
    assert "--null" in symgen.refusal("derive", "poisson", "--what", "likelihood_ratio")
