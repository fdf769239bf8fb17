"""Indexed, constrained and matrix models as users write them, against likelihoods written out in NumPy."""

import numpy as np
import pytest
from scipy import optimize

import symgen as sg
from symgen.verify.claims import check_steps
from tests.array_cases import indexed, links, regressions, vectors

pytestmark = pytest.mark.slow

CASES = indexed.CASES | vectors.CASES | regressions.CASES | links.CASES


@pytest.mark.parametrize("name", CASES)
@pytest.mark.sweep(one_in=6)
def test_no_optimiser_improves_on_the_fit(name):
    case = CASES[name]
    derivation = sg.mle(case.family)
    estimator = derivation.compile()
    fit = estimator.fit(case.data, values=case.values)
    cuts = np.cumsum([np.size(value) for value in fit.params.values()])[:-1]

    def params(flat):
        parts = zip(fit.params.items(), np.split(flat, cuts), strict=True)
        return {name: part.reshape(np.shape(value))[()] for (name, value), part in parts}

    def loss(flat):
        with np.errstate(all="ignore"):
            try:
                return min(1e9, np.nan_to_num(-np.sum(case.log_density(**params(flat))), nan=1e9))
            except (ValueError, np.linalg.LinAlgError):
                return 1e9

    best = np.concatenate([np.ravel(value) for value in fit.params.values()])
    constraints = [{"type": "eq", "fun": lambda flat: case.constraint(**params(flat))}] if case.constraint else []
    rival = optimize.minimize(loss, best * 1.03 + 0.003, method="SLSQP", constraints=constraints, tol=1e-12)
    feasible = not constraints or np.all(abs(constraints[0]["fun"](rival.x)) < 1e-9)

    assert case.status in (None, derivation.status)
    assert fit.log_likelihood == pytest.approx(-loss(best), rel=1e-10)
    assert fit.log_likelihood == pytest.approx(
        estimator.log_likelihood(case.data, values=case.values | fit.params), rel=1e-10
    )
    assert not feasible or fit.log_likelihood >= -rival.fun - 1e-6
    assert not constraints or np.all(abs(constraints[0]["fun"](best)) < 1e-12)
    assert check_steps(derivation.checker, derivation.claims, derivation.steps) > 0
    assert "Result" in derivation.latex()
