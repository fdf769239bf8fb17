"""Integral identities in one number. Each class's docstring is its identity."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.exponentials import exponentiated
from symgen.algebra.indexed import Delta, free_indices, looked_up, over_all, substituted
from symgen.algebra.integrals.basis import BasisExpansion, per_entry
from symgen.algebra.integrals.integrand import ClosedForm, Integrand, Margin, Naming, Role, Standard, Stated, log_rising
from symgen.algebra.logs import log_of
from symgen.algebra.nodes import holds, varies
from symgen.algebra.roots import invert
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Space
from symgen.algebra.tidy import multiplied_out, tidy

Coordinates = Sequence[sp.Expr]


@dataclass(frozen=True)
class ScalarIntegrand(Integrand):
    """Its logarithm is a combination of a few functions of u, the `_basis`."""

    RANGE: ClassVar[tuple[Any, Any]] = (-sp.oo, sp.oo)
    """Of u."""

    def identity(self, u: sp.Symbol, letters: Mapping[str, sp.Symbol]) -> tuple[sp.Expr, sp.Expr]:
        """Its two sides, in a letter for u and one for each constant. An end is that of u."""
        positive = {letter: sp.Dummy(positive=True) for letter in (u, *letters.values())}
        own, constants = positive[u], {name: positive[letter] for name, letter in letters.items()}
        bare = replace(self, variable=own, inner=own, constants=constants, signs=Signs({}))
        ends = (self.RANGE[0], self.RANGE[1] if bare.end is None else bare.end)
        back = {dummy: letter for letter, dummy in positive.items()}
        body, value = (exponentiated(side).xreplace(back) for side in (bare._log_integrand(), bare._log_integral()))
        return sp.Integral(body, (u, *sp.Tuple(*ends).xreplace(back))), value

    def like(self, log_kernel: sp.Expr, space: Space) -> Self | None:
        if (parts := per_entry(log_kernel, self.variable)) is None:
            return None
        own = parts[0] - self.log_jacobian
        if (found := self._coordinates(own)) is None:
            return None
        return replace(self, space=space, rest=parts[1])._with(own, *found)

    def _with(self, own: sp.Expr, coordinates: Coordinates, constant: sp.Expr) -> Self | None:
        constants = self._constants(*coordinates)
        return replace(self, constants=constants, rest=self.rest + self._summed(constant)) if constants else None

    def mean(self) -> ClosedForm | None:
        return self.expectation(self.variable)

    def log_expectation(self, log_function: sp.Expr) -> ClosedForm | None:
        if (parts := per_entry(log_function, self.variable)) is None:
            return None
        # Where a category picks one entry, the others contribute nothing.
        picks = [d for d in parts[0].atoms(Delta) if varies(d) and parts[0].xreplace({d: sp.S.Zero}) == 0]
        found = self._log_mean_of(parts[0].xreplace(dict.fromkeys(picks, sp.S.One)))
        if found is None:
            return None
        terms = sp.Add.make_args(found.value)
        total = over_all(sp.Add(*(sp.Mul(*picks, term) for term in terms)), free_indices(self.variable))
        return ClosedForm(looked_up(parts[1] + total), found.margins)

    def expectation(self, function: sp.Expr) -> ClosedForm | None:
        """As the derivative of a tilt if the function is in the basis, or as a moment if its logarithm is."""
        t = sp.Dummy(real=True)
        if (found := self._coordinates(function)) and (tilt := self._log_moment([t * c for c in found[0]])):
            return ClosedForm(multiplied_out(derivative(tilt.value, t).xreplace({t: sp.S.Zero}) + found[1]))
        found = self._coordinates(self._log(function)) if self.signs.of(function) == 1 else None
        if found and (moment := self._log_moment(found[0])):
            return ClosedForm(tidy(exponentiated(moment.value + found[1]), self.signs), moment.margins)
        return None

    def sampler(self, standard: sp.Expr) -> tuple[Standard, sp.Expr] | None:
        if (found := self._standard(standard)) is None or (value := self._at(found[1])) is None:
            return None
        return found[0], value.value

    def standardised(self) -> tuple[Standard, sp.Expr] | None:
        """The inverse of `sampler`: the standard random number, as a function of the variable."""
        if (found := self._standard(standard := sp.Dummy(real=True))) is None:
            return None
        return found[0], (self.inner - found[1].xreplace({standard: sp.S.Zero})) / derivative(found[1], standard)

    def _standard(self, standard: sp.Expr) -> tuple[Standard, sp.Expr] | None:
        """The same for u."""
        return None

    def _log_mean_of(self, own: sp.Expr) -> ClosedForm | None:
        found = self._coordinates(own)
        moment = found and self._log_moment(found[0])
        return ClosedForm(moment.value + found[1], moment.margins) if found and moment else None

    def _coordinates(self, expr: sp.Expr) -> tuple[list[sp.Expr], sp.Expr] | None:
        return BasisExpansion(expr, self.variable, self.space, self.signs).coordinates(self._basis())

    def _at(self, level: sp.Expr, *margins: Margin) -> ClosedForm | None:
        """The variable where u has this value."""
        value = invert(self.inner, level, self.variable, self.signs)
        return None if value is None else ClosedForm(value, margins)

    def _is_open_where(self, way: int) -> bool:
        """Whether the variable's space is open at the end where u is least (-1) or greatest (1)."""
        return self.space.is_open(way * (self.signs.of(derivative(self.inner, self.variable)) or 1))

    def _log(self, positive: sp.Expr) -> sp.Expr:
        return log_of(positive, self.signs)

    @abstractmethod
    def _basis(self) -> list[sp.Expr]: ...

    @abstractmethod
    def _constants(self, *coordinates: sp.Expr) -> dict[str, sp.Expr] | None: ...

    @abstractmethod
    def _log_moment(self, tilt: Coordinates) -> ClosedForm | None:
        """log E exp(tilt . basis)."""


class GammaIntegrand(ScalarIntegrand):
    """The integral of u^(a - 1) exp(-b u) over u > 0 is Gamma(a)/b^a."""

    NAME = "gamma"
    ROLES = {"a": Role.SHAPE, "b": Role.SHAPE}
    RANGE = (0, sp.oo)

    @property
    def margins(self) -> tuple[Margin, ...]:
        return Margin(self.constants["a"]), Margin(self.constants["b"])

    def stated(self, variable: sp.Expr, *constants: sp.Expr) -> Stated:
        u, (a, b) = variable, constants
        return Stated(self.NAME, constants, "rate", a * sp.log(b) - sp.loggamma(a) + (a - 1) * sp.log(u) - b * u)

    def stated_variable(self, x: sp.Expr, *constants: sp.Expr) -> Stated | None:
        if self.inner != 1 / self.variable:
            return None
        claimed = self.stated(1 / x, *constants).log_density.xreplace({sp.log(1 / x): -sp.log(x)}) - 2 * sp.log(x)
        return Stated(f"inverse {self.NAME}", constants, "scale", claimed)

    def mode(self) -> ClosedForm | None:
        a, b = self.constants.values()
        return self._at((a - 1) / b, Margin(a - 1, self._is_open_where(-1)), Margin(b))

    def _standard(self, standard: sp.Expr) -> tuple[Standard, sp.Expr]:
        return Standard("standard_gamma", "gammaincinv", (self.constants["a"],)), standard / self.constants["b"]

    def _basis(self) -> list[sp.Expr]:
        return [self._log(self.inner), self.inner]

    def _constants(self, *coordinates: sp.Expr) -> dict[str, sp.Expr] | None:
        return {"a": coordinates[0] + 1, "b": -coordinates[1]}

    def _log_integrand(self) -> sp.Expr:
        a, b = self.constants.values()
        return (a - 1) * self._log(self.inner) - b * self.inner

    def _log_integral(self) -> sp.Expr:
        a, b = self.constants.values()
        return sp.loggamma(a) - a * sp.log(b)

    def _log_moment(self, tilt: Coordinates) -> ClosedForm | None:
        (a, b), (more, less) = self.constants.values(), tilt
        if less.is_number and less != 0:
            scaling = a * sp.log(b) - (a + more) * sp.log(b - less)
        else:
            scaling = -more * self._log(b) - (a + more) * sp.log(1 - less / b)
        return ClosedForm(log_rising(a, more, self.signs) + scaling, (Margin(a + more), Margin(b - less)))


class BetaIntegrand(ScalarIntegrand):
    """The integral of u^(a - 1) (1 - u)^(b - 1) over 0 < u < 1 is Gamma(a) Gamma(b)/Gamma(a + b)."""

    NAME = "beta"
    ROLES = {"a": Role.SHAPE, "b": Role.SHAPE}
    RANGE = (0, 1)

    @property
    def margins(self) -> tuple[Margin, ...]:
        return Margin(self.constants["a"]), Margin(self.constants["b"])

    def stated(self, variable: sp.Expr, *constants: sp.Expr) -> Stated:
        u, (a, b) = variable, constants
        log_beta = sp.loggamma(a) + sp.loggamma(b) - sp.loggamma(a + b)
        return Stated(self.NAME, constants, None, (a - 1) * sp.log(u) + (b - 1) * sp.log(1 - u) - log_beta)

    def mode(self) -> ClosedForm | None:
        a, b = self.constants.values()
        ends = Margin(a - 1, self._is_open_where(-1)), Margin(b - 1, self._is_open_where(1))
        return self._at((a - 1) / (a + b - 2), *ends, Margin(a + b - 2))

    def _standard(self, standard: sp.Expr) -> tuple[Standard, sp.Expr]:
        return Standard("beta", "betaincinv", tuple(self.constants.values())), standard

    def _basis(self) -> list[sp.Expr]:
        return [self._log(self.inner), self._log(1 - self.inner)]

    def _constants(self, *coordinates: sp.Expr) -> dict[str, sp.Expr] | None:
        return {"a": coordinates[0] + 1, "b": coordinates[1] + 1}

    def _log_integrand(self) -> sp.Expr:
        return sp.Add(*((c - 1) * log for c, log in zip(self.constants.values(), self._basis(), strict=True)))

    def _log_integral(self) -> sp.Expr:
        a, b = self.constants.values()
        return sp.loggamma(a) + sp.loggamma(b) - sp.loggamma(a + b)

    def _log_moment(self, tilt: Coordinates) -> ClosedForm | None:
        (a, b), (first, second), signs = self.constants.values(), tilt, self.signs
        value = log_rising(a, first, signs) + log_rising(b, second, signs) - log_rising(a + b, first + second, signs)
        return ClosedForm(value, (Margin(a + first), Margin(b + second)))


class PowerIntegrand(ScalarIntegrand):
    """The integral of exp(a u) up to u(c) is exp(a u(c))/a. With u a logarithm, it is that of a power."""

    NAME = "power"
    ROLES = {"a": Role.SHAPE, "c": Role.END}

    @property
    def side(self) -> int:
        """Of the variable's space, where its end c is."""
        return self.signs.of(derivative(self.inner, self.variable)) or 1

    @property
    def margins(self) -> tuple[Margin, ...]:
        return (Margin(self.constants["a"]),)

    def stated_variable(self, x: sp.Expr, *constants: sp.Expr) -> Stated | None:
        if self.inner != -sp.log(self.variable):
            return None
        a, c = constants
        return Stated("Pareto", constants, "minimum", sp.log(a) + a * sp.log(c) - (a + 1) * sp.log(x))

    def named(self, naming: Naming) -> Self:
        named = super().named(naming)
        return replace(named, space=self.space.with_end(self.side, named.constants["c"], self.space.is_open(self.side)))

    def mode(self) -> ClosedForm | None:
        return None if self.space.is_open(self.side) else ClosedForm(self.constants["c"], self.margins)

    def _standard(self, standard: sp.Expr) -> tuple[Standard, sp.Expr]:
        a, c = self.constants.values()
        return Standard("standard_gamma", "gammaincinv", (sp.S.One,)), substituted(
            self.inner, {self.variable: c}
        ) - standard / a

    def _basis(self) -> list[sp.Expr]:
        return [self.inner]

    def _constants(self, *coordinates: sp.Expr) -> dict[str, sp.Expr] | None:
        return {"a": coordinates[0], "c": self.space.end(self.side)}

    def _log_integrand(self) -> sp.Expr:
        return self.constants["a"] * self.inner

    def _log_integral(self) -> sp.Expr:
        a, c = self.constants.values()
        return a * substituted(self.inner, {self.variable: c}) - sp.log(a)

    def _log_moment(self, tilt: Coordinates) -> ClosedForm | None:
        (a, c), (more,) = self.constants.values(), tilt
        top = substituted(self.inner, {self.variable: c})
        return ClosedForm(more * top + sp.log(a) - sp.log(a + more), (Margin(a + more),))


class CircularIntegrand(ScalarIntegrand):
    """The integral of exp(kappa cos(u - m)) round the circle is 2 pi I_0(kappa)."""

    NAME = "circular"
    ROLES = {"kappa": Role.SHAPE, "m": Role.LOCATION}

    @property
    def margins(self) -> tuple[Margin, ...]:
        return ()

    def mean(self) -> ClosedForm | None:
        """The mean direction."""
        return self.mode()

    def mode(self) -> ClosedForm | None:
        return ClosedForm(self.constants["m"], (Margin(self.constants["kappa"]),))

    def _basis(self) -> list[sp.Expr]:
        return [sp.cos(self.inner), sp.sin(self.inner)]

    def _constants(self, *coordinates: sp.Expr) -> dict[str, sp.Expr] | None:
        along, across = coordinates
        for wave in along.atoms(sp.cos):
            length = along / wave
            if not holds(length, wave.free_symbols) and length * sp.sin(*wave.args) == across and not varies(wave):
                return {"kappa": length, "m": wave.args[0]}
        return {"kappa": sp.sqrt(along**2 + across**2), "m": sp.atan2(across, along)}

    def _log_integrand(self) -> sp.Expr:
        return self.constants["kappa"] * sp.cos(self.inner - self.constants["m"])

    def _log_integral(self) -> sp.Expr:
        return sp.log(2 * sp.pi) + sp.log(sp.besseli(0, self.constants["kappa"]))

    def _log_moment(self, tilt: Coordinates) -> ClosedForm | None:
        (kappa, m), (along, across) = self.constants.values(), tilt
        length = sp.sqrt((kappa * sp.cos(m) + along) ** 2 + (kappa * sp.sin(m) + across) ** 2)
        return ClosedForm(sp.log(sp.besseli(0, length)) - sp.log(sp.besseli(0, kappa)))
