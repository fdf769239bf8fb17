"""An integrand that has been brought to the form of an integral identity."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import ClassVar, NamedTuple, Self

import sympy as sp

from symgen.algebra.indexed import Switch, free_indices, over_all
from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import holds
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Space
from symgen.algebra.tidy import multiplied_out

Naming = Callable[[str, sp.Expr], sp.Expr]
"""From the role and the value of a constant to what is to stand for it."""


class Margin(NamedTuple):
    """What must be positive (every entry, or as a matrix), or zero too if not `strict`."""

    value: sp.Expr
    strict: bool = True

    def free_of(self, variables: Collection[sp.Expr]) -> "Margin":
        """Without the scale that those variables give it, which is positive."""
        return Margin(sp.Mul(*(f for f in sp.Mul.make_args(self.value) if not holds(f, variables))), self.strict)


class ClosedForm(NamedTuple):
    value: sp.Expr
    margins: tuple[Margin, ...] = ()


class Standard(NamedTuple):
    """A random number with no scale or location, by the names of NumPy's method and of SciPy's quantile function."""

    method: str
    quantile: str
    arguments: tuple[sp.Expr, ...] = ()


class Stated(NamedTuple):
    """An identity's normalised integrand as a sheet names it, such as Gamma(a, rate = b)."""

    name: str
    arguments: tuple[sp.Expr, ...]
    last_role: str | None
    """What the last argument is, where books differ."""
    log_density: sp.Expr
    """What that name claims, in those arguments. The checker compares it with the derived density."""
    letter: str = ""
    """The symbol that books write in place of the name."""
    convention: str = ""
    """Words that follow the name, where books differ in what it means."""


class Role(Enum):
    """What a constant of an identity is."""

    LOCATION = auto()
    END = auto()
    PRECISION = auto()
    SHAPE = auto()
    DEGREES = auto()
    SCATTER = auto()


@dataclass(frozen=True)
class Integrand(ABC):
    """exp(outside) times the identity's own integrand in u, times |du/d variable|.

    For an array whose entries part, `inner` and `constants` are those of its typical entry.
    """

    NAME: ClassVar[str]
    ROLES: ClassVar[Mapping[str, Role]]
    """Of its constants, by their letters."""

    variable: sp.Expr
    space: Space
    signs: Signs
    inner: sp.Expr
    """u, as a function of the variable."""
    log_jacobian: sp.Expr
    """log |du/d variable|, or zero where the integrand was read as a function of u alone."""
    constants: Mapping[str, sp.Expr]
    """By their letters in the identity."""
    rest: sp.Expr

    @property
    def outside(self) -> sp.Expr:
        """The logarithm of the factors that are free of the variable."""
        return self.rest

    @property
    def log_value(self) -> sp.Expr:
        """The logarithm of the integral, which converges where the `margins` hold."""
        return self.outside + self.log_normaliser

    @property
    def log_normaliser(self) -> sp.Expr:
        """The logarithm of the identity's right-hand side."""
        return self._summed(self._log_integral())

    @property
    def log_kernel(self) -> sp.Expr:
        return self._summed(self._log_integrand() + self.log_jacobian)

    @property
    def log_density(self) -> sp.Expr:
        """Of the variable, under the integrand scaled to integrate to one."""
        return self.log_kernel - self.log_normaliser

    @property
    def is_square(self) -> bool:
        return Role.PRECISION in self.ROLES.values()

    @property
    def end(self) -> sp.Expr | None:
        """Where the integrand is cut off, if that is one of its constants."""
        return next((self.constants[letter] for letter, role in self.ROLES.items() if role is Role.END), None)

    def stated_variable(self, x: sp.Expr, *constants: sp.Expr) -> Stated | None:
        """Where u is not the variable, and the variable's own distribution has a customary name."""
        return None

    def sampler(self, standard: sp.Expr) -> tuple[Standard, sp.Expr] | None:
        """A standard random number, and each entry of the variable as a monotone function of its own one."""
        return None

    def stated(self, variable: sp.Expr, *constants: sp.Expr) -> Stated | None:
        """From the sheet's forms of u and of the constants. None for an identity with no customary name."""
        return None

    def named(self, naming: Naming) -> Self:
        return replace(self, constants={role: naming(role, value) for role, value in self.constants.items()})

    @property
    @abstractmethod
    def margins(self) -> tuple[Margin, ...]: ...

    @abstractmethod
    def like(self, log_kernel: sp.Expr, space: Space) -> Self | None:
        """Another integrand in the same form, with the same change of variable."""

    @abstractmethod
    def mean(self) -> ClosedForm | None:
        """Of the variable, under `log_density`."""

    @abstractmethod
    def mode(self) -> ClosedForm | None:
        """The value of the variable at which the identity's own integrand, in u, is greatest."""

    @abstractmethod
    def log_expectation(self, log_function: sp.Expr) -> ClosedForm | None:
        """log E exp(log_function) under `log_density`."""

    @abstractmethod
    def _log_integrand(self) -> sp.Expr: ...

    @abstractmethod
    def _log_integral(self) -> sp.Expr: ...

    def _summed(self, expr: sp.Expr) -> sp.Expr:
        return over_all(expand_logs(expr, self.signs), free_indices(self.variable))


def log_rising(start: sp.Expr, count: sp.Expr, signs: Signs) -> sp.Expr:
    """log Gamma(start + count) - log Gamma(start), as logarithms where the count is small and whole."""
    values = _values_of(count := multiplied_out(count), signs)
    count = min(values) if len(values) == 1 else count
    if count.is_Integer and abs(count) <= 4:
        return sp.sign(count) * sp.Add(*(sp.log(start + k) for k in range(min(count, 0), max(count, 0))))
    if values == {0, 1}:
        return count * sp.log(start)
    return sp.loggamma(start + count) - sp.loggamma(start)


def _values_of(count: sp.Expr, signs: Signs) -> set[sp.Expr]:
    """All that it takes, where they are few."""
    if all(isinstance(factor, Switch) for factor in sp.Mul.make_args(count)):
        return {sp.S.Zero, sp.S.One}
    variable = next((part for part in sp.preorder_traversal(count) if signs.points(part)), None)
    return set() if variable is None else {count.xreplace({variable: k}) for k in signs.points(variable)}
