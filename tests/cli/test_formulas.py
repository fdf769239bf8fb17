"""The command line with an energy and with a risk."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.formulas import test_energies, test_risks
from tests.formulas.test_risks import SIGNS, X

POINTS = ("points.csv", "--column", "y", "--given", "a", "--given", "b", "--given", "c")


@pytest.fixture(autouse=True)
def files(write):
    write("points.csv", pd.DataFrame(X, columns=[*"abc"]).assign(y=SIGNS).to_csv(index=False))
    write("new.csv", pd.DataFrame(X[:4], columns=[*"abc"]).to_csv(index=False))
    for module, name in (("risks", "svm"), ("risks", "hard_margin"), ("energies", "boltzmann"), ("energies", "tagger")):
        write(f"{name}.py", f"from tests.formulas import {module}\nit = {module}.{name}()")


def test_a_risk_is_fitted_and_predicts(symgen, tmp_path):
    fit, found = test_risks.fitted("svm", SIGNS, C=2), symgen.fit("svm.py", *POINTS, "--known", "C=2", "-o", "svm.md")
    assert found["objective"] == pytest.approx(fit.objective) and found["gap"] < 1e-6
    assert found["multipliers"]["alpha"] == pytest.approx(fit.multipliers["alpha"], abs=1e-6)
    assert "support vectors" in (tmp_path / "svm.md").read_text(encoding="utf-8")
    new = pd.read_csv(io.StringIO(symgen("fit", "svm.py", *POINTS, "--known", "C=2", "--predict", "new.csv").stdout))
    assert new.prediction.tolist() == pytest.approx(fit.predict(x=X[:4]), abs=1e-6)
    assert not symgen.fit("svm.py", *POINTS, "--known", "C=1", "--method", "online", "--epochs", 1)["converged"]


def test_refusals_name_the_cause(symgen):
    assert "no margin separates" in symgen.refusal("fit", "hard_margin.py", *POINTS)
    assert "Choose minimise" in symgen.refusal("derive", "svm.py", "--what", "em")


def test_an_energy_is_fitted_stochastically(symgen, write):
    write("pixels.csv", pd.DataFrame(1 * (X > 0), columns=[*"abc"]).to_csv(index=False))
    found = symgen.fit("boltzmann.py", "pixels.csv", "--known", "H=2", "--epochs", 3, "--batch", 10, "--rate", 0.2)
    fit = test_energies.derived("boltzmann").compile().fit(X > 0, H=2, epochs=3, batch=10, rate=0.2)
    assert np.allclose(found["params"]["J"], fit.params["J"]) and not found["converged"]


def test_a_random_field_tags_new_sequences(symgen, write):
    tags, rows, lengths = test_energies.sequences()
    table = pd.DataFrame(rows, columns=[*"abc"]).assign(y=np.array([*"uvw"])[tags], s=np.arange(240) // 6)
    write("points.csv", table.to_csv(index=False))
    write("new.csv", table.drop(columns="y").to_csv(index=False))
    new = pd.read_csv(
        io.StringIO(symgen("fit", "tagger.py", *POINTS, "--sequence", "s", "--predict", "new.csv").stdout)
    )
    fit = test_energies.derived("tagger").compile().fit(table.y, f=rows, lengths=lengths)
    assert new.prediction.tolist() == fit.predict(f=rows, lengths=lengths).tolist()
    assert np.allclose(new["p(v)"], fit.predict_proba(f=rows, lengths=lengths)[:, 1], atol=1e-6)
