"""Set SYMGEN_INVENTED=200 for the long run."""

import os

import pytest

import symgen as sg
from symgen.verify.claims import check_steps
from tests.invented import invent
from tests.oracle import assert_is_maximum, log_likelihood_of


@pytest.mark.parametrize("seed", range(int(os.environ.get("SYMGEN_INVENTED", "30"))))
@pytest.mark.sweep(one_in=5)
def test_fit_reaches_the_optimum_of_an_independent_optimiser(seed):
    invented = invent(seed)
    family, (x,) = invented.family, invented.family.data
    derivation = sg.mle(family)
    fit = derivation.compile().fit(invented.data)

    log_likelihood = log_likelihood_of(family.density, family.params, **{x.name: invented.data})
    assert_is_maximum(fit, log_likelihood, invented.truth.values())
    assert check_steps(derivation.checker, derivation.claims, derivation.steps) > 0
    assert "Result" in derivation.latex()
