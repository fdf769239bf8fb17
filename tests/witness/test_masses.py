"""The total mass of a density of several variables."""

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
