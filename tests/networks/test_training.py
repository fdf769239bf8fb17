"""Trained networks against probabilistic PCA and a known Gaussian, and through each interface."""

import json
import pickle
import runpy
from functools import cache

import numpy as np
import pytest
import sympy as sp
from click.testing import CliRunner
from scipy import stats
from sklearn.datasets import load_digits

import symgen as sg
from symgen import catalog
from symgen.cli.commands import main
from symgen.derive.networks import checks
from symgen.verify.claims import Fault
from tests.networks.declarations import autoencoder, d, decoder, layer, logistic_game, of_z, q, sigma, weights, x, z

pytestmark = pytest.mark.slow

vae, gan = cache(autoencoder), cache(logistic_game)
DIGITS = load_digits().data
GAUSSIAN = np.random.default_rng(0).multivariate_normal([3, -10], [[2, 1.2], [1.2, 1.5]], 2000)
SMALL = {"q": 2, "H": 16}


def ppca_log_likelihood(rows, rank):
    values, vectors = np.linalg.eigh(np.cov(rows.T, bias=True))
    values[:-rank] = values[:-rank].mean()
    return stats.multivariate_normal(rows.mean(0), vectors * values @ vectors.T).logpdf(rows).sum()


@cache
def digits_fit():
    return vae().compile().fit(DIGITS, **SMALL)


def test_a_linear_decoder_reaches_probabilistic_pca_from_below():
    centre, spread = layer("F", q, x), sp.MatrixSymbol("s", q, 1)
    model, guide = decoder(mu=layer("B", d, z), sigma=sigma), [of_z(catalog.normal, mu=centre, sigma=spread)]
    fit = sg.variational(model, guide=guide, params=weights(centre) | {spread: sg.Positive}).compile().fit(DIGITS, q=3)
    best = ppca_log_likelihood(DIGITS, 3)
    assert 1.001 * best < fit.bound and fit.history.max() <= best
    assert fit.objective_error == 0 and not fit.converged


def test_a_hidden_layer_beats_probabilistic_pca():
    assert digits_fit().bound > 0.96 * ppca_log_likelihood(DIGITS, 2)


def test_the_bound_is_the_textbook_one():
    fit, random = digits_fit(), np.random.default_rng(1)
    own = fit.params
    code = np.tanh(DIGITS @ own["E"].T + own["E0"])
    guide = stats.norm(code @ own["F"].T + own["F0"], np.exp(code @ own["G"].T + own["G0"]))
    drawn = guide.rvs((20, len(DIGITS), 2), random)
    means = np.tanh(drawn @ own["A"].T + own["A0"]) @ own["B"].T + own["B0"]
    logs = stats.norm.logpdf(DIGITS, means, own["sigma"]).sum() + (stats.norm.logpdf(drawn) - guide.logpdf(drawn)).sum()
    assert fit.bound == pytest.approx(logs / 20, abs=60)
    assert np.allclose(fit.latent["z"].variance, guide.var())
    assert np.allclose(fit.infer(DIGITS[:3])["z"].mean, guide.mean()[:3])


@pytest.mark.sweep(one_in=10)
def test_a_fit_does_not_depend_on_the_units():
    moved = vae().compile().fit(1e4 * DIGITS + 1e7, **SMALL)
    assert moved.bound + DIGITS.size * np.log(1e4) == pytest.approx(digits_fit().bound)


def test_a_weight_repeats_a_row():
    fit, counts = digits_fit(), np.arange(len(DIGITS)) % 3
    assert fit.score(DIGITS, weights=counts) == pytest.approx(fit.score(DIGITS.repeat(counts, 0)), abs=100)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(3))
def test_a_generator_matches_a_gaussian(seed):
    fit = gan().compile().fit(GAUSSIAN, **SMALL, seed=seed)
    draws = fit.sample(50_000)["x"]
    assert np.allclose(draws.mean(0), GAUSSIAN.mean(0), atol=0.1)
    assert np.allclose(np.cov(draws.T), np.cov(GAUSSIAN.T), atol=0.25)
    assert fit.value == pytest.approx(-np.log(4), abs=0.02) and not fit.converged


@pytest.mark.sweep(one_in=10)
def test_a_generator_ignores_rows_of_no_weight():
    rows = np.concatenate([GAUSSIAN[:20], np.full((1980, 2), 50.0)])
    fit = gan().compile().fit(rows, **SMALL, epochs=2, weights=np.arange(2000) < 20)
    assert np.allclose(fit.sample(1000)["x"].mean(0), rows[:20].mean(0), atol=2)


def test_a_fit_pickles():
    fit = digits_fit()
    opened = pickle.loads(pickle.dumps(fit))
    assert np.array_equal(opened.sample(2)["x"], fit.sample(2)["x"]) and opened.score(DIGITS) == fit.score(DIGITS)


@pytest.mark.sweep(one_in=10)
def test_an_exported_module_trains(tmp_path):
    fit, path = digits_fit(), vae().compile().save(tmp_path / "vae.py")
    assert "import symgen" not in path.read_text(encoding="utf-8")
    exported = runpy.run_path(str(path))["fit"](DIGITS, **SMALL, epochs=1, rate=0, start=dict(fit.params))
    assert exported.bound == pytest.approx(fit.bound, abs=60)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"epochs": 0}, "epochs must be"),
        ({"rate": 1e6}, "Training broke down"),
        ({"sigma": 1}, "what the fit finds"),
        ({"start": {"sigma": -1}}, "sigma"),
    ],
)
def test_refusals(change, cause):
    with pytest.raises(sg.SymgenError, match=cause):
        vae().compile().fit(DIGITS, **SMALL, **change)


def test_a_gap_is_refused_without_an_offer_to_integrate_it_out():
    with pytest.raises(sg.SymgenError, match="[Rr]ow") as caught:
        vae().compile().fit([[1, 2], [np.nan, 3], [0, 1]], **SMALL)
    assert "latent" not in str(caught.value)


@pytest.mark.sweep(one_in=10)
def test_a_wrong_gradient_in_jax_is_caught(monkeypatch):
    import jax

    right = checks.in_jax

    def frozen(function):
        return lambda A, **rest: right(function)(A=jax.lax.stop_gradient(A), **rest)

    monkeypatch.setattr(checks, "in_jax", frozen)
    with pytest.raises(Fault, match="gradient in A"):
        autoencoder().compile()


@pytest.mark.sweep(one_in=10)
def test_a_sheet_with_data_shows_draws():
    blocks = vae().sheet({"data": DIGITS, "epochs": 2, **SMALL})[0].blocks
    assert [np.shape(block.images) for block in blocks[-3:-1]] == [(24, 64)] * 2


@pytest.mark.sweep(one_in=10)
def test_the_command_line(tmp_path):
    model, table = tmp_path / "game.py", tmp_path / "rows.csv"
    model.write_text("from tests.networks.declarations import *\nmodel = decoder()\ngan = logistic_game(model=model)\n")
    np.savetxt(table, GAUSSIAN[:50], delimiter=",", header="a,b", comments="")
    flags = ["--known", "q=2", "--known", "H=3", "--epochs", "3", "--batch", "25", "--json"]
    record = json.loads(CliRunner().invoke(main, ["fit", str(model), str(table), *flags]).stdout)
    assert len(record["history"]) == 3 and record["converged"] is False and record["value"] < 0
