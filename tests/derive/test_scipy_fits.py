"""Fifty families outside the catalogue reach the value of an optimiser that starts at the truth."""

import functools

import mpmath
import numpy as np
import pytest
import sympy as sp

import symgen as sg
from tests.oracle import best_point, log_likelihood_of
from tests.scipy_families import CASES, x

SCALES = (1.0, 1e-6, 1e6)
SIZES = (200, 60, 800)
"""In place of the scales, for a family that has none."""


def has_units(case):
    return "s" in case.truth and case.support in (sg.Real, sg.Positive)


@functools.cache
def sample_and_reference(name, seed, size):
    """The data, and SciPy's log-likelihood at the optimiser's point."""
    case = CASES[name]
    data = case.peer(**case.truth).rvs(size, random_state=seed)
    raw = log_likelihood_of(case.density, case.truth, x=data)
    positive = np.array([space is sg.Positive for space in case.spaces.values()])
    point = best_point(lambda point: raw(point) if (point[positive] > 0).all() else -np.inf, case.truth.values())
    peer = case.peer(**dict(zip(case.truth, point, strict=True)))
    return data, (peer.logpmf if hasattr(peer.dist, "pmf") else peer.logpdf)(data).sum()


def exact_log_likelihood(case, params, data):
    density = sp.lambdify([x, *case.spaces], case.density, "mpmath")
    with mpmath.workdps(40 + int(max(abs(np.log10(abs(value) or 1)) for value in params.values()))):
        values = [mpmath.mpf(params[symbol]) for symbol in case.spaces]
        return float(mpmath.fsum(mpmath.log(density(mpmath.mpf(float(row)), *values)) for row in data).real)


def outcome(estimator, name, seed, k):
    """A refusal is true only if the search ran far off, and is at least as high there as the optimiser got."""
    case = CASES[name]
    scale, size = (SCALES[k], SIZES[0]) if has_units(case) else (1.0, SIZES[k])
    data, reference = sample_and_reference(name, seed, size)
    data, reference = data * scale, reference - size * np.log(scale)
    try:
        fit = estimator.fit(data)
    except ValueError as error:
        ratios = [abs(error.best.params[key] / value) for key, value in case.truth_at(scale).items()]
        is_far = max(ratios) > 100 or min(ratios) < 1e-2
        exact = exact_log_likelihood(case, error.best.params, data)
        is_higher = exact > reference - 1e-3 and abs(exact - error.best.log_likelihood) < 1e-2
        return "no maximum" if is_far and is_higher else f"false refusal: {error} {error.best} {reference}"
    if fit.log_likelihood > reference + 1e-5:
        reference = max(reference, exact_log_likelihood(case, fit.params, data))
    return "reached" if abs(fit.log_likelihood - reference) <= 1e-5 else f"missed {reference}: {fit}"


@pytest.mark.parametrize("name", CASES)
def test_a_fit_reaches_the_optimisers_value(name, request):
    is_thorough = request.config.getoption("thorough")
    if not is_thorough and name not in ("burr12", "genpareto", "fatiguelife"):
        pytest.skip("only with --thorough")
    estimator = sg.mle(CASES[name].family).compile()
    for seed in range(20 if is_thorough else 1):
        for k in range(3):
            assert outcome(estimator, name, seed, k) in ("reached", "no maximum"), (seed, k)
