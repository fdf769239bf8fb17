"""Sheets and functions of the derivations with classes."""

import numpy as np
import pytest
from scipy import stats

import symgen as sg


def test_the_boundarys_parts_as_functions():
    derivation, params = (
        sg.classifier(sg.catalog.normal),
        {"mu_1": 1, "sigma_1": 2, "mu_2": 0, "sigma_2": 1, "pi_1": 0.2},
    )
    x = np.array([-1, 0.5, 3])
    expected = stats.norm.logpdf(x, 1, 2) - stats.norm.logpdf(x) + np.log(0.25)
    square, slope, bias = (derivation.lambdify(name)(**params) for name in ("quadratic_weight", "weight", "bias"))
    assert square * x**2 + slope * x + bias == pytest.approx(expected)
    assert derivation.lambdify("discriminant")(x, **params) == pytest.approx(expected)
    assert derivation.lambdify("posterior")(x, **params) == pytest.approx(1 / (1 + np.exp(-expected)))
    assert derivation.lambdify("estimate:mu")([1, 2, 4, 8], labels=[0, 0, 1, 1]).tolist() == [1.5, 6]


def test_both_steps_as_functions():
    derivation, x, params = (
        sg.mixture(sg.catalog.poisson),
        np.array([0, 2, 5]),
        {"lambda": [1, 4], "proportions": [0.3, 0.7]},
    )
    joint = stats.poisson.pmf(x[:, None], [1, 4]) * [0.3, 0.7]
    shares = joint / joint.sum(axis=1, keepdims=True)
    assert derivation.lambdify("responsibility")(x, **params) == pytest.approx(shares)
    assert derivation.lambdify("estimate:lambda")(x, **params) == pytest.approx(x @ shares / shares.sum(axis=0))
    assert derivation.lambdify("log_likelihood")(x, **params) == pytest.approx(np.log(joint.sum(axis=1)).sum())


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    ("verb", "options", "caption"),
    [
        ("classifier", {"labels": ["a_1", "$b$"] * 30}, "chosen|shaded"),
        ("mixture", {"components": 2}, "run that is kept"),
        ("hmm", {"states": 2}, "most probable path"),
    ],
)
@pytest.mark.sweep
def test_a_sheet_with_data_has_its_figures(tmp_path, verb, options, caption, size):
    data = np.random.default_rng(0).normal(size=(60, size)) + np.array([0, 5] * 30)[:, None]
    derivation = getattr(sg, verb)(sg.catalog.normal if size == 1 else sg.catalog.multivariate_normal)
    sheet, _ = derivation.sheet({"data": data, **options})
    captions = [block.caption[0] for block in sheet.blocks if hasattr(block, "caption")]
    assert any(word in text for word in caption.split("|") for text in captions)
    assert derivation.save(tmp_path / "sheet.pdf", data=data, **options).read_bytes()[:4] == b"%PDF"
