"""Expectations by integrating directly, one number at a time, where each integrand has an antiderivative."""

import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.algebra.integrals.antiderivatives import definite_integral
from symgen.algebra.simplifying import simplified
from symgen.solve.integrate.expectation.distribution import Distribution


class Antiderivative:
    name = "antiderivative"

    def __init__(self, distribution: Distribution) -> None:
        self._distribution = distribution

    def mean(self, expr: sp.Expr) -> sp.Expr | None:
        """Only where the integral converges for every member."""
        distribution = self._distribution
        if distribution.data_constraints or any(
            space.discrete or space.circular for space in distribution.data.values()
        ):
            return None
        total = expr * exponentiated(distribution.log_density)
        for x, space in reversed(distribution.data.items()):
            found = definite_integral(total, x, space, distribution.signs)
            if found is None or found.margins:
                return None
            total = simplified(found.value, distribution.signs)
        return total if self._is_defined(total) else None

    def _is_defined(self, value: sp.Expr) -> bool:
        """An antiderivative may divide by a coefficient that is zero for some member."""
        divisors = [power.base for power in value.atoms(sp.Pow) if power.exp.is_negative]
        return not value.has(sp.nan, sp.zoo) and all(self._distribution.signs.of(divisor) for divisor in divisors)
