"""The total mass of a density of several variables."""

from contextlib import nullcontext

import pytest
import sympy as sp

import symgen as sg

x, y, mu = sp.symbols("x y mu")


def pair(centre, scale, constant=1):
    density = constant * sp.exp(-((x - mu - centre) ** 2 + (y - centre) ** 2) / (2 * scale**2)) / (2 * sp.pi * scale**2)
    return sg.Family(density, data={x: sg.Real, y: sg.Real}, params={mu: sg.Real})


@pytest.mark.parametrize(("centre", "scale"), [(100, 1), (100, 15), (10**6, 1), (0, 10**4), (1, sp.S(1) / 1000)])
def test_mass_that_sampling_misses_is_no_reason_to_refuse(centre, scale):
    assert sg.mle(pair(centre, scale)).status == "closed"


@pytest.mark.parametrize("constant", [2, sp.S.Half])
def test_a_wrong_constant_is_refused(constant):
    with pytest.raises(ValueError, match="integrates to about"):
        sg.mle(pair(0, 1, constant))


@pytest.mark.parametrize(("weight", "is_density"), [(1, True), (2, False)])
def test_each_term_of_a_mixture_counts(weight, is_density):
    density = (pair(0, 1).density + weight * pair(300, sp.Rational(1, 10)).density) / 2
    family = sg.Family(density, data={x: sg.Real, y: sg.Real}, params={mu: sg.Real})
    with nullcontext() if is_density else pytest.raises(ValueError, match="integrates to about 1.5"):
        assert sg.mle(family).status == "implicit"
