"""With one rule made wrong, the witness stops the derivation."""

import pytest
import sympy as sp

import symgen as sg
from symgen.algebra import calculus, logs, roots
from symgen.algebra.matrices import Inv
from symgen.codegen import printer
from symgen.solve.maximise.strategies import kink


def wrong_sign_for_an_inverse(rule):
    return lambda expr, inner: -rule(expr, inner) if isinstance(expr, Inv) else rule(expr, inner)


def forgets_a_constant(rule):
    return lambda expr, signs: sp.S.Zero if expr.is_number else rule(expr, signs)


def slightly_large(rule):
    return lambda *args: rule(*args) * sp.Rational(101, 100)


def wrong_level(node):
    return lambda body, level, weight: node(body, level / 2, weight)


PLANTED = {
    "a logarithm": (logs, "_log", forgets_a_constant, "normal", "the log-density"),
    "a derivative": (calculus, "_partial", slightly_large, "gamma", "the derivative in"),
    "a root": (roots, "invert", slightly_large, "exponential", "not the maximum"),
    "a quantile": (kink, "Quantile", wrong_level, "laplace", "not the maximum"),
    "a delta": (calculus, "_mean_without_deltas", slightly_large, "normal_by_group", "the derivative in mu"),
    "an inverse": (calculus, "_matrix_rule", wrong_sign_for_an_inverse, "multivariate_normal", "derivative in Sigma"),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_wrong_rule_gives_no_result(monkeypatch, name):
    module, rule, spoil, family, message = PLANTED[name]
    monkeypatch.setattr(module, rule, spoil(getattr(module, rule)))
    with pytest.raises(sg.SymgenError, match=f"own check failed.*{message}"):
        sg.mle(getattr(sg.catalog, family))


def test_wrong_generated_code_gives_no_estimator(monkeypatch):
    monkeypatch.setitem(printer.FUNCTIONS, "loggamma", "special.gamma")
    with pytest.raises(sg.SymgenError, match="own check failed: the compiled"):
        sg.mle(sg.catalog.poisson).compile()
