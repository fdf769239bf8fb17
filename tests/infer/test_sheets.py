"""The sheets of models of several variables: what they say, that their boxes are checked, and their figures."""

import shutil
import subprocess
from functools import cache
from itertools import combinations

import numpy as np
import pytest
import sympy as sp

import symgen as sg
from symgen import catalog as cat
from symgen import draw
from symgen.algebra.integrals.scalar import GammaIntegrand
from symgen.derive.joint.roles import roles_of
from symgen.record.sheet import Diagram, Plot, Table
from symgen.record.steps import Evidence
from symgen.sheets.placement import corners, places_of
from tests.infer import models
from tests.infer.models import a, m, mu, n, sigma, t, u, x, y

QUICK = ["factor_analysis:em", "schools:gibbs", "topics:variational", "hidden_markov:em", "probit:gibbs", "level:em"]
SLOW = ["student:em", "system:em", "clusters:variational", "clusters:gibbs", "tastes:variational", "tastes:gibbs"]
SLOW += ["probit:variational", "random_slopes:em", "poisson_groups:em", "factor_mixture:em", "logistic:gibbs"]
JOBS = [*QUICK, *(pytest.param(job, marks=pytest.mark.sweep(one_in=100)) for job in SLOW)]


@cache
def derived(job):
    name, verb = job.split(":")
    options = {"together": [(models.m, models.L)]} if job == "clusters:variational" else {}
    return getattr(sg, verb)(getattr(models, name)(), **options)


def words(derivation, **options):
    return " ".join(derivation.text(**options).replace("│", " ").split())


def diagram(derivation):
    (found,) = (step for step in derivation.steps if isinstance(step, Diagram))
    return found


def blocks(job, kind, **options):
    return [block for block in derived(job).sheet(options)[0].blocks if isinstance(block, kind)]


@pytest.mark.parametrize("job", JOBS)
def test_every_box_is_checked_and_stands_on_the_brief_sheet(job):
    boxes = [step for step in derived(job).steps if step.boxed]
    assert {step.evidence for step in boxes} == {Evidence.CHECKED}
    assert derived(job).latex(detail="brief").count(r"\boxed") >= len(boxes)


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ("factor_analysis:em", "P = I + Wᵀ diag(ψ)⁻¹ W"),
        ("factor_analysis:em", "= (Σᵢ (xᵢ − m) E[zᵢ]ᵀ) (n Cov(z) + Σᵢ E[zᵢ] E[zᵢ]ᵀ)⁻¹"),
        ("factor_analysis:em", "Wⱼ is row j of W"),
        ("schools:gibbs", "μ ~ Normal(0, sd = 5)"),
        ("schools:gibbs", "μ | rest ~ Normal(h_μ/P_μ, variance = 1/P_μ)"),
        ("schools:gibbs", "P_μ′ = 1/25 + Σᵢ (1/(τ² + sᵢ²))"),
        ("hidden_markov:em", "(1/Aⱼₗ) Σᵢ₌₂^n ξᵢⱼₗ = λⱼ"),
        ("hidden_markov:em", "rᵢₗ = αᵢₗ βᵢₗ"),
        ("probit:gibbs", "−(d/2) log(200π)"),
        ("level:em", "arrows into θᵢ from θᵢ₋₁ and u; into yᵢ from θᵢ and s"),
    ],
)
def test_a_sheet_has_the_textbooks_lines(job, expected):
    assert expected in words(derived(job))


def test_a_distribution_with_the_wrong_name_is_caught(monkeypatch):
    gamma = GammaIntegrand.stated
    monkeypatch.setattr(GammaIntegrand, "stated", lambda own, x, shape, scale: gamma(own, x, shape, 1 / scale))
    with pytest.raises(sg.SymgenError, match="boxed result 'update:u'"):
        sg.em(models.student())


def test_a_binary_latent_is_written_through_its_mean():
    model = sg.Model(
        draw(u, cat.bernoulli, per=n, p=a),
        draw(y, cat.normal, per=n, mu=mu * u, sigma=1),
        data=[y],
        params={a: sp.Interval.open(0, 1), mu: sg.Real},
    )
    assert "= (1/n) Σᵢ E[uᵢ]" in words(sg.variational(model))


def test_a_model_with_nothing_latent_has_no_e_step():
    model = sg.Model(
        draw(y, cat.normal, per=n, mu=a * t, sigma=sigma),
        data=[y],
        given={t: sg.Real},
        params={a: sg.Real, sigma: sg.Positive},
    )
    assert "The E-step" not in words(sg.em(model))
    assert "(Σᵢ tᵢ yᵢ)/(Σᵢ tᵢ²)" in words(sg.em(model))


def test_an_entrywise_function_brings_in_no_variable():
    size = sp.Symbol("K")
    rates, counts = (sp.MatrixSymbol(own.name, size, 1) for own in (m, x))
    model = sg.Model(
        draw(rates, cat.normal, mu=0, sigma=1),
        draw(counts, cat.poisson, per=n, lambda_=rates.applyfunc(sp.exp)),
        data=[counts],
    )
    assert "arrows into xᵢ from m." in words(sg.gibbs(model))


def test_display_names_reach_headings_and_the_names_brought_in():
    text = words(derived("schools:gibbs"), names={"mu": "xi"})
    assert "The conditional of ξ" in text
    assert "P_ξ" in text
    assert "μ" not in text


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        (cat.normal, {"sigma": "sd"}),
        (cat.normal_variance, {"sigma2": "variance"}),
        (cat.gamma, {"beta": "rate"}),
        (cat.inverse_gamma, {"beta": "scale"}),
        (cat.laplace, {"b": "scale"}),
        (cat.multivariate_normal, {"Sigma": "covariance"}),
        (cat.multivariate_normal_precision, {"Lambda": "precision"}),
        (cat.wishart, {"W": "scale"}),
        (
            sg.Family(sp.exp(-((y / a) ** 2)) / (a * sp.sqrt(sp.pi)), data={y: sg.Real}, params={a: sg.Positive}),
            {"a": "scale"},
        ),
        (cat.beta, {}),
        (cat.poisson, {}),
    ],
)
def test_a_parameters_role_comes_from_the_density(family, expected):
    assert roles_of(family) == expected


def test_the_diagram_has_the_declarations_graph():
    found = diagram(derived("topics:variational"))
    names = [str(vertex.label).partition("[")[0] for vertex in found.vertices]
    roles = {name: (vertex.kind, str(vertex.plate)) for name, vertex in zip(names, found.vertices, strict=True)}
    assert roles == {
        "eta": ("constant", "None"),
        "alpha": ("constant", "None"),
        "doc": ("constant", "n"),
        "topic": ("latent", "K"),
        "p": ("latent", "D"),
        "k": ("latent", "n"),
        "word": ("observed", "n"),
    }
    arrows = {f"{names[tail]}{'..' if selects else '>'}{names[head]}" for tail, head, selects in found.arrows}
    assert arrows == {"eta>topic", "alpha>p", "p>k", "doc..k", "topic>word", "k..word"}


@pytest.mark.parametrize("job", JOBS)
def test_a_plate_holds_only_its_own_vertices(job):
    found = diagram(derived(job))
    places = places_of(found)
    assert len(set(places.values())) == len(found.vertices)
    for one, other in combinations(places, 2):
        if (plate := found.vertices[one].plate) is not None and plate == found.vertices[other].plate:
            low, high = corners([places[one], places[other]])
            inside = [k for k, at in places.items() if corners([low, high, at]) == (low, high)]
            assert {found.vertices[k].plate for k in inside} == {plate}


def test_a_series_is_drawn_with_its_band():
    series = np.random.default_rng(0).normal(size=(2, 40))
    series = series[0].cumsum() + series[1]
    smoothed, history = blocks("level:em", Plot, data=series)
    fit = derived("level:em").compile().fit(series)
    points, band, mean = smoothed.series
    assert points.y == series.tolist()
    assert mean.y == pytest.approx(fit.latent["theta"].mean)
    assert np.subtract(band.y, band.floor) == pytest.approx(3.92 * np.sqrt(fit.latent["theta"].variance))
    assert history.series[0].y[-1] == pytest.approx(fit.log_likelihood)


def test_topics_are_listed_by_their_words():
    data = {"data": ["a", "b", "a"] * 6 + ["c", "d", "c"] * 6, "doc": np.repeat(np.arange(6), 6)}
    *_, table = blocks("topics:variational", Table, **data, K=2, alpha=0.1, eta=0.01)
    assert sorted(row[1] for row in table.rows) == [("a (0.67), b (0.33)",), ("c (0.67), d (0.33)",)]


def test_a_sheet_says_when_the_chains_have_not_mixed():
    assert "have not mixed" in words(derived("schools:gibbs"), data=[28, 8, -3], s=[15, 10, 16], draws=10, warmup=5)


def test_the_diagram_is_a_file_beside_markdown_and_is_inside_a_pdf(tmp_path):
    derivation = derived("factor_analysis:em")
    assert "![Figure](sheet-figure.png)" in derivation.save(tmp_path / "sheet.md").read_text(encoding="utf-8")
    assert (tmp_path / "sheet-figure.png").read_bytes().startswith(b"\x89PNG")
    assert derivation.save(tmp_path / "sheet.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.sweep(one_in=100)
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("job", [*QUICK, *SLOW])
def test_pdflatex_sets_the_sheet_within_the_margins(job, tmp_path):
    derived(job).save(tmp_path / "sheet.tex", detail="full")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "sheet.tex"]
    assert b"Overfull" not in subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
