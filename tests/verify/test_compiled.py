"""With any one generated function made wrong, nothing is returned."""

import re

import pytest
import sympy as sp

import symgen as sg
from symgen import catalog as cat
from symgen.codegen import bundle, compiled, formula

x, y, rate, a, b = sp.symbols("x y rate a b")
wedge = sg.Family(
    rate**2 * sp.exp(-rate * y), data={x: sg.Positive, y: sp.Interval.open(x, sp.oo)}, params={rate: sg.Positive}
)
additive = sg.Family(
    sp.exp(-a * x - b) * (a * x + b) ** y / sp.factorial(y),
    data={y: sg.Counts},
    params={a: sg.Real, b: sg.Real},
    given={x: sg.Real},
)
tied = sg.Family(
    a**x * b ** (1 - x),
    data={x: sg.Binary},
    params={a: sg.UnitInterval, b: sg.UnitInterval},
    constraints=[sp.Eq(a + b, 1)],
)


def spoilt(result):
    if isinstance(result, dict):
        return {name: spoilt(part) for name, part in result.items()}
    if hasattr(result, "ends"):
        return result._replace(low=-1)
    return tuple(map(spoilt, result)) if isinstance(result, tuple | list) else result * 1.01


CASES = {
    "log_density": lambda: sg.mle(cat.gamma).compile(),
    "gradient": lambda: sg.mle(cat.multivariate_normal).compile(),
    "estimate": lambda: sg.mle(cat.poisson).compile(),
    "likelihood": lambda: sg.mle(cat.linear_regression).compile(),
    "spaces": lambda: sg.mle(cat.exponential).compile(),
    "support": lambda: sg.mle(cat.exponential).compile(),
    "feasibility": lambda: sg.mle(cat.uniform).compile(),
    "excess": lambda: sg.mle(tied).compile(),
    "domain": lambda: sg.mle(additive).compile(),
    "mean": lambda: sg.mle(cat.poisson_regression).compile(),
    "log_prior": lambda: sg.posterior(cat.poisson).compile(),
    "posterior_mean": lambda: sg.posterior(cat.poisson).compile(),
    "quantiles": lambda: sg.posterior(cat.poisson).compile(),
    "log_predictive": lambda: sg.posterior(cat.poisson).compile(),
    "conditional_mean": lambda: sg.regressor(wedge, y).compile(),
    "conditional_variance": lambda: sg.regressor(wedge, y).compile(),
    "log_marginal": lambda: sg.regressor(wedge, y).compile(),
    "least_risk": lambda: sg.regressor(wedge, y).compile(),
    "weights": lambda: sg.classifier(cat.poisson).compile(),
    "coefficients": lambda: sg.classifier(cat.poisson).compile(),
}


def spoil(monkeypatch, module, name):
    def run(source):
        scope = bundle.run(re.sub(rf"(?m)^def {name}\(", f"@spoiling\ndef {name}(", SPOILING + source))
        scope["spoilt"] = spoilt
        return scope

    monkeypatch.setattr(module, "run", run)


SPOILING = "def spoiling(function):\n    return lambda *given, **named: spoilt(function(*given, **named))\n"


@pytest.mark.parametrize("name", CASES)
def test_a_wrong_kernel_is_caught(monkeypatch, name):
    spoil(monkeypatch, compiled, f"derived_{name}")
    with pytest.raises(sg.SymgenError, match="own check failed"):
        CASES[name]()


@pytest.mark.parametrize(
    ("verb", "family", "question"),
    [
        (sg.mle, cat.gamma, "hessian"),
        (sg.mle, cat.categorical, "lagrangian"),
        (sg.fisher, cat.normal, "estimator_bias:sigma^2"),
        (sg.classifier, cat.poisson, "weight"),
    ],
)
def test_a_wrong_formula_is_caught(monkeypatch, verb, family, question):
    derivation = verb(family)
    spoil(monkeypatch, formula, "formula")
    with pytest.raises(sg.SymgenError, match="own check failed"):
        derivation.lambdify(question)
