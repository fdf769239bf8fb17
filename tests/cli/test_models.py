"""The command line with a model of several variables."""

import io
import runpy

import numpy as np
import pandas as pd
import pytest

import symgen as sg
from tests.infer import models

RANDOM = np.random.default_rng(0)
ROWS = (RANDOM.normal(size=(30, 1)) @ [[1, 2, -1]] + RANDOM.normal(size=(30, 3))).round(3)
SCHOOLS = "effect,s\n28,15\n8,10\n-3,16\n7,11\n-1,9\n1,11\n18,10\n12,18\n"


@pytest.fixture
def model(write):
    def model(name, verb=""):
        return write(
            f"{name}.py", f"import symgen as sg\nfrom tests.infer import models\nit = {verb}(models.{name}())"
        ).name

    return model


@pytest.fixture
def rows(write):
    return write("rows.csv", pd.DataFrame(ROWS, columns=["a", "b", "=c"]).to_csv(index=False)).name


def test_em_fits_saves_and_infers(symgen, model, rows, tmp_path):
    fit, arguments = sg.em(models.ppca()).compile().fit(ROWS, q=1), (model("ppca"), rows, "--known", "q=1")
    found = symgen.fit(*arguments, "-o", "all.csv")
    assert found["log_likelihood"] == pytest.approx(fit.log_likelihood)
    assert found["columns"] == {"x": ["a", "b", "=c"]}
    saved = pd.read_csv(tmp_path / "all.csv").set_index("entry")
    assert saved.estimate["m[b]"] == pytest.approx(ROWS[:, 1].mean())
    assert saved["mean"]["z[29, 0]"] == pytest.approx(fit.latent["z"].mean[29, 0])
    new = pd.read_csv(io.StringIO(symgen("fit", *arguments, "--predict", rows).stdout))
    np.testing.assert_allclose(new["mean(z[0])"], fit.latent["z"].mean[:, 0], atol=1e-8)


def test_gibbs_is_the_default_without_params(symgen, model, write):
    write("schools.csv", SCHOOLS)
    flags = ("--draws", 20, "--warmup", 5, "--chains", 2, "--seed", 3, "--interval", 0.5)
    found, table = symgen.fit(model("schools"), "schools.csv", *flags), pd.read_csv(io.StringIO(SCHOOLS))
    fit = sg.gibbs(models.schools()).compile().fit(table.effect, s=table.s, draws=20, warmup=5, chains=2, seed=3)
    assert found["latent"]["mu"]["mean"] == pytest.approx(fit.latent["mu"].mean)
    assert found["interval"]["tau"] == pytest.approx(np.quantile(fit.draws["tau"], [0.25, 0.75]))
    assert "mu" in found["unmixed"]


@pytest.mark.sweep
def test_groups_are_labels(symgen, model, write):
    values, groups = ROWS[:, 0] + np.arange(30) % 3 * 3, np.array(["oak", "ash", "elm"] * 10)
    write("trees.csv", pd.DataFrame({"kind": groups, "height": values}).to_csv(index=False))
    found = symgen.fit(model("group_effects", "sg.em"), "trees.csv", "--given", "g=kind")
    fit = sg.em(models.group_effects()).compile().fit(values, g=groups)
    assert found["categories"] == {"g": ["ash", "elm", "oak"]}
    assert found["latent"]["theta"]["mean"] == pytest.approx(fit.latent["theta"].mean)


def test_sequences_with_gaps(symgen, model, write):
    values = np.where(np.arange(30) % 7 == 3, np.nan, ROWS[:, 0].cumsum() + ROWS[:, 2])
    write("flow.csv", pd.DataFrame({"river": ["a"] * 18 + ["b"] * 12, "y": values}).to_csv(index=False))
    arguments = (model("level"), "flow.csv", "--sequence", "river")
    fit = sg.em(models.level()).compile().fit(values, lengths=[18, 12], missing="latent")
    assert symgen.fit(*arguments, "--missing", "latent")["log_likelihood"] == pytest.approx(fit.log_likelihood)
    assert "line 5, column 'y'" in symgen.refusal("fit", *arguments)
    write("noted.csv", "river,y\na,1.5\na,2.5\na,4.1\na,\na,3.3\nSource: a gauge\n")
    assert "--skip-footer 1" in symgen.refusal("fit", "level.py", "noted.csv", "--column", "y", "--missing", "latent")
    write("one.csv", "y\n1.5\n2.5\n\n4.1\n3.3\n")
    assert "Write NA" in symgen.refusal("fit", "level.py", "one.csv", "--missing", "latent")


@pytest.mark.sweep
def test_together_chooses_variational(symgen, model):
    assert "q(m, L)" in symgen("derive", model("clusters"), "--together", "m,L").stdout


@pytest.mark.sweep
def test_build_and_compile(symgen, model, tmp_path):
    model("ppca"), model("schools", "sg.variational")
    symgen("build", ".", "--format", "md")
    assert "E-step" in (tmp_path / "ppca.md").read_text() and "lower bound" in (tmp_path / "booklet.md").read_text()
    symgen("compile", "ppca.py", "-o", "_fit.py")
    assert runpy.run_path("_fit.py")["fit"](ROWS, q=1).params["m"] == pytest.approx(ROWS.mean(axis=0))


@pytest.mark.sweep
@pytest.mark.parametrize(
    "arguments, words",
    [
        ("derive ppca.py --what mle", "Choose em, variational or gibbs"),
        ("derive normal --what em", "takes a Model"),
        ("derive ppca.py --fix s=1", "--fix applies to a Family"),
        ("derive ppca.py --what em --together z", "no use for --together"),
        ("fit ppca.py rows.csv", "--known q="),
        ("fit ppca.py rows.csv --known q=1.5", "whole number"),
        ("fit ppca.py rows.csv --known q=1 --draws 10", "no use for --draws"),
        ("fit ppca.py rows.csv --known q=1 -o rows.csv", "rows.csv"),
        ("fit normal rows.csv --column a -o out.csv", "must end in"),
    ],
)
def test_refusals(symgen, model, rows, arguments, words):
    model("ppca")
    assert words in symgen.refusal(*arguments.split())


def test_check_mark_and_worksheet(symgen, model, write, tmp_path):
    right, wrong = "sum(E[u_i] y_i)/sum(E[u_i])", "mean(y_i)"
    assert "estimate:nu" in symgen("check", model("student")).stdout
    write("answers.csv", f"student,estimate:mu,steps:estimate:mu\nAnn,{right},{right}\nBo,{wrong},{wrong}\n")
    symgen("mark", "student.py", "answers.csv", "-o", "marks.csv")
    assert pd.read_csv(tmp_path / "marks.csv").status.tolist() == ["correct", "correct", "wrong", "wrong"]
    symgen("worksheet", "student.py", "-o", "week.md", "-q", "update:u")
    assert "posterior" in (tmp_path / "week-solutions.md").read_text()
