"""Questions about models of several variables, and their conditionals as functions and as families."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import symgen as sg
from symgen.verify.evaluate import value_of
from tests.infer import models

QUICK = ("student", "schools")
ROWS, SIZES = 6, {"d": 3, "q": 2, "K": 2, "D": 3, "V": 4, "G": 3}
NAMES = [
    *("ppca", "factor_analysis", "student", "schools", "clusters", "topics", "tastes", "level", "system", "probit"),
    *("group_effects", "random_slopes", "poisson_groups", "hidden_markov", "factor_mixture", "logistic"),
]


@cache
def derived(verb, name):
    options = {"together": [(models.m, models.L)]} if (verb, name) == ("variational", "clusters") else {}
    return getattr(sg, verb)(getattr(models, name)(), **options)


def usual(name):
    return derived("em" if getattr(models, name)().params else "gibbs", name)


def swept(name, *values, **options):
    return pytest.param(*values, marks=[] if name in QUICK else [pytest.mark.sweep(one_in=1000)], **options)


def answers():
    text = (Path(__file__).parent / "answers.txt").read_text(encoding="utf-8")
    for verb, name, question, lines in re.findall(r"(?m)^\[(\w+) (\w+) (\S+)\]\n((?:\w.*\n)+)", text):
        cases = [line.split(None, 1) for line in lines.splitlines()]
        yield swept(name, verb, name, question, cases, id=f"{verb}-{name}-{question}")


@pytest.mark.parametrize("verb, name, question, cases", list(answers()))
def test_verdicts(verb, name, question, cases):
    for label, answer in cases:
        verdict = derived(verb, name).check(question, answer)
        assert label in (verdict.status, verdict.mistake), (answer, verdict)


def test_constants_may_be_required():
    answer = "sum_i ((nu - 1)/2 log u_i - nu u_i/2 - u_i (y_i - mu)^2/(2s) + nu/2 log(nu/2) - lgamma(nu/2) - log(s)/2)"
    derivation = usual("student")
    assert derivation.check("log_joint", answer).up_to_constants
    assert derivation.check("log_joint", answer, all_constants=True).mistake == "missing_constants"
    assert derivation.check("log_joint", answer + " - n/2 log(2 pi)", all_constants=True)


def test_questions_and_display_names():
    derivation = usual("student")
    assert derivation.questions == [
        *("log_joint", "conditional:u", "update:u", "estimate:mu", "estimate:s", "estimate:nu", "bound")
    ]
    assert "M-step" in derivation.wording("estimate:s")
    assert derivation.check("estimate:s", "sigma^2 = mean(E[u_i] (y_i - m)^2)", names={"s": "sigma^2", "mu": "m"})
    with pytest.raises(sg.SymgenError, match="Ask for"):
        derivation.check("estimate:tau", "1")


def test_working():
    lines = [
        "Set the derivative to zero.",
        "let w_i = E[u_i]",
        "dQ/dmu = sum_i w_i (y_i - mu)/s = 0",
        "mu sum_i w_i = sum_i w_i y_i",
        "mu_hat = sum_i w_i y_i / sum_i w_i",
    ]
    derivation = usual("student")
    working = derivation.check_steps(lines, "estimate:mu")
    assert working and working.credit == 3
    assert derivation.check_steps(lines[:-1], "estimate:mu").verdict.mistake == "unfinished"
    assert derivation.check_steps([*lines[:-1], "mu_hat = mean(w_i y_i)"], "estimate:mu").first_error == 5
    lines = [
        "log p(u_i | y) = (nu/2 - 1) log u_i - nu u_i/2 + log(u_i)/2 - u_i (y_i - mu)^2/(2s) + const",
        "b = (nu + (y_i - mu)^2/s)/2",
        "log p(u_i | y) = (nu - 1)/2 log u_i - b u_i + const",
        "u_i | y ~ Gamma((nu + 1)/2, b)",
    ]
    assert derivation.check_steps(lines, "conditional:u").credit == 3


def test_worksheet(tmp_path):
    exercises, solutions = (path.read_text() for path in usual("student").worksheet(tmp_path / "t.md"))
    assert exercises.count("Find") == 6 and r"\hat" not in exercises
    assert r"\mu^{(t+1)}" in solutions.partition("Working")[0]


def arguments_for(name, random):
    """The data, and a value for everything else. Labels count from 0, and each occurs."""
    joint, values = usual(name).model.joint, {}
    for node in joint.nodes.values():
        shape, space = [SIZES.get(str(size), ROWS) for size in node.sizes], node.space
        if space.categorical:
            value = random.permutation(ROWS) % SIZES[str(space.high)]
        elif space.definite:
            value = (root := random.normal(size=(*shape[:-1], 9))) @ root.mT / 9
        elif space.simplex:
            value = random.dirichlet(np.ones(shape[-1]), shape[:-1])
        elif space.discrete:
            value = random.integers(0, int(min(space.high, 5)) + 1, shape)
        else:
            value = (
                random.normal(size=shape) if space.low < 0 else random.uniform(0.5, 2, shape) + 2 * (node.name == "nu")
            )
        values[node.name] = value
    return values


def two_states(name):
    random = np.random.default_rng(1)
    values, others = arguments_for(name, random), arguments_for(name, random)
    if name == "probit":
        for own in (values, others):
            own["s"] = abs(own["s"]) * (2 * values["y"] - 1)
    if name == "tastes":
        values["c"] = random.multinomial(values["x"], [0.4, 0.6])
    return values.pop(usual(name).model.data[0]), values, others


@pytest.mark.parametrize("name", [swept(name, name) for name in NAMES])
def test_log_joint_less_conditional_is_free_of_the_variable(name):
    derivation, (data, values, others) = usual(name), two_states(name)
    log_joint = derivation.lambdify("log_joint")
    nodes, everything = derivation.model.joint.nodes, values | {derivation.model.data[0]: data}
    written = {name: np.asarray(everything[name] + node.space.categorical).tolist() for name, node in nodes.items()}
    plain = {name: value for name, value in values.items() if name in nodes}
    assert float(value_of(derivation.log_joint, SIZES | {"n": ROWS} | written)) == pytest.approx(
        log_joint(data, **plain)
    )
    for latent in derivation.model.latent:
        if name == "logistic":
            with pytest.raises(sg.SymgenError, match="normalising"):
                derivation.lambdify("conditional:w")
            continue
        conditional, moved = derivation.lambdify(f"conditional:{latent}"), values | {latent: others[latent]}
        change = log_joint(data, **moved) - log_joint(data, **values)
        assert np.isfinite(change) and abs(change) > 1e-3
        assert np.sum(conditional(data, **moved) - conditional(data, **values)) == pytest.approx(change)
        assert np.shape(conditional(data, **values)) == np.shape(values[latent])[: nodes[latent].plates]


@pytest.mark.parametrize("name", [swept(name, name) for name in NAMES])
def test_families_are_the_conditionals(name):
    derivation, (data, values, others) = usual(name), two_states(name)
    nodes = derivation.model.joint.nodes
    for latent, family in derivation.conditionals.items():
        if family.normalised:
            point = np.asarray(values[latent]) + nodes[latent].space.categorical
            parameters = derivation.lambdify(f"parameters:{latent}")(data, **values)
            copies = point.shape[: point.ndim - sum(k != 1 for k in family.shape_of(next(iter(family.data))))]
            points = (
                SIZES | {k: v[c].tolist() for k, v in {**parameters, latent: point}.items()} for c in np.ndindex(copies)
            )
            found = sum(value_of(family.expression, own) for own in points)
            assert float(found) == pytest.approx(np.sum(derivation.lambdify(f"conditional:{latent}")(data, **values)))
            continue
        logs = []
        for own in (values, values | {latent: others[latent]}):
            arrays = {k: v + nodes[k].space.categorical for k, v in (own | {derivation.model.data[0]: data}).items()}
            arrays |= {f"{k}_inverse": np.linalg.inv(v) for k, v in arrays.items() if nodes[k].space.definite}
            found = value_of(
                family.expression, SIZES | {"n": ROWS} | {k: np.asarray(v).tolist() for k, v in arrays.items()}
            )
            logs.append(float(found) - derivation.lambdify("log_joint")(data, **own))
        assert logs[0] == pytest.approx(logs[1])


def test_a_closed_conditional_is_a_family_like_any_other():
    data, values, _ = two_states("student")
    derivation = usual("student")
    shape, rate = (values["nu"] + 1) / 2, (values["nu"] + (data - values["mu"]) ** 2 / values["s"]) / 2
    expected = stats.gamma.logpdf(values["u"], shape, scale=1 / rate)
    np.testing.assert_allclose(derivation.lambdify("conditional:u")(data, **values), expected)
    fit = sg.mle(derivation.conditionals["u"]).compile().fit(values["u"])
    shape, _, scale = stats.gamma.fit(values["u"], floc=0)
    assert sorted(fit.params.values()) == pytest.approx(sorted([shape, 1 / scale]))


def test_a_numerical_conditional_is_normalised():
    data, values, _ = two_states("schools")
    conditional, grid = usual("schools").lambdify("conditional:tau"), np.linspace(-2, 3.5, 60)
    logs = [conditional(data, **values | {"tau": np.exp(point)}) + point for point in grid]
    assert np.trapezoid(np.exp(logs), grid) == pytest.approx(1, abs=1e-5)


@pytest.mark.sweep(one_in=1000)
def test_split_counts_must_be_given_and_add_up():
    data, values, _ = two_states("tastes")
    conditional = usual("tastes").lambdify("conditional:z")
    with pytest.raises(sg.SymgenError, match="add up"):
        conditional(data, **values | {"c": values["c"] + 1})
    means = values["W"] * values["z"][:, None, :]
    parts = stats.poisson.logpmf(values["c"], means).sum() - stats.poisson.logpmf(data, means.sum(-1)).sum()
    log_joint, whole = usual("tastes").lambdify("log_joint"), {k: v for k, v in values.items() if k != "c"}
    assert log_joint(data, **values) - log_joint(data, **whole) == pytest.approx(parts)
    with pytest.raises(sg.SymgenError, match="Pass c"):
        conditional(data, **whole)
