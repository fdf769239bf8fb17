"""Where a variable lives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral

import sympy as sp

from symgen.runtime.errors import SymgenError


@dataclass(frozen=True)
class Space:
    """An interval, a circle, or evenly spaced points. An infinite end is always open."""

    low: sp.Expr = -sp.oo
    high: sp.Expr = sp.oo
    low_open: bool = True
    high_open: bool = True
    step: sp.Expr | None = None
    circular: bool = False
    categorical: bool = False
    """Labels, which the engine numbers from 1 to `high`."""
    simplex: bool = False
    """The entries along the last axis sum to one."""
    definite: bool = False
    """A symmetric positive definite matrix."""
    members: tuple[sp.Expr, ...] = ()
    """A parameter's possible values, unless they are evenly spaced whole numbers. `step` divides their gaps."""

    @property
    def discrete(self) -> bool:
        return self.step is not None

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return self.low.free_symbols | self.high.free_symbols

    def end(self, side: int) -> sp.Expr:
        """The low end for side -1, the high end for +1."""
        return self.high if side > 0 else self.low

    def is_open(self, side: int) -> bool:
        return self.high_open if side > 0 else self.low_open

    @property
    def interior(self) -> "Space":
        return self if self.discrete or self.circular else replace(self, low_open=True, high_open=True)

    def with_end(self, side: int, end: sp.Expr, is_open: bool) -> "Space":
        if side > 0:
            return replace(self, high=end, high_open=is_open)
        return replace(self, low=end, low_open=is_open)

    def map(self, change: Callable[[sp.Expr], sp.Expr]) -> "Space":
        return replace(self, low=change(self.low), high=change(self.high))

    def excludes(self, number: sp.Expr) -> bool:
        """Whether a number is certainly outside."""
        if not number.is_real or (self.members and number not in self.members):
            return True
        margins = [] if self.circular else [(side * (self.end(side) - number), side) for side in SIDES]
        origin = 0 if self.low.is_infinite else self.low
        return any(gap.is_negative or (gap.is_zero and self.is_open(side)) for gap, side in margins) or (
            self.step is not None and ((number - origin) / self.step).is_integer is False
        )

    def __str__(self) -> str:
        if self.circular:
            return "the circle"
        if self.categorical or self.simplex or self.definite:
            return f"Categories({self.high})" if self.categorical else "Simplex" if self.simplex else "PositiveDefinite"
        if self.members:
            return "{" + ", ".join(map(str, self.members)) + "}"
        if self.step is None:
            return f"{'[('[self.low_open]}{self.low}, {self.high}{'])'[self.high_open]}"
        if self.high - self.low == self.step:
            return f"{{{self.low}, {self.high}}}"
        start = ["..."] if self.low.is_infinite else [self.low, self.low + self.step, "..."]
        middle = ["-1, 0, 1, ..."] if self.low.is_infinite and self.high.is_infinite else []
        return "{" + ", ".join(map(str, start + middle + ([self.high] if not self.high_open else []))) + "}"


SIDES = (-1, 1)

Real = Space()
Positive = Space(sp.S.Zero)
NonNegative = Space(sp.S.Zero, low_open=False)
UnitInterval = Space(sp.S.Zero, sp.S.One, False, False)
Circle = Space(-sp.pi, sp.pi, True, False, circular=True)
Binary = replace(UnitInterval, step=sp.S.One)
Counts = replace(NonNegative, step=sp.S.One)
Simplex = replace(UnitInterval, simplex=True)
PositiveDefinite = Space(definite=True)


def Categories(count: sp.Expr | int) -> Space:
    """One of `count` labels. Variables with the same count share their labels."""
    if not (isinstance(count, sp.Symbol) or (isinstance(count, Integral) and int(count) > 0)):
        raise SymgenError(f"Categories takes a symbol or a positive whole number, not {count!r}.")
    return Space(sp.S.One, sp.S(count), False, False, sp.S.One, categorical=True)


def lattice(low: sp.Expr, high: sp.Expr, step: sp.Expr = sp.S.One) -> Space:
    return Space(low, high, bool(low.is_infinite), bool(high.is_infinite), step)


def as_space(declared: object, name: str) -> Space:
    """The Space that a user's declaration for the variable `name` means."""
    if isinstance(declared, Space):
        return declared
    if declared is sp.S.EmptySet:
        raise SymgenError(f"The space of {name} is empty. Put its lower end first.")
    if isinstance(declared, sp.Interval):
        return Space(declared.start, declared.end, bool(declared.left_open), bool(declared.right_open))
    if isinstance(declared, set):
        declared = sp.FiniteSet(*declared)
    if isinstance(declared, range):
        declared = sp.Range(declared.start, declared.stop, declared.step)
    if isinstance(declared, sp.Range) and declared.step.is_positive:
        return lattice(declared.start, declared.stop - declared.step, declared.step)
    if declared in (sp.S.Naturals, sp.S.Naturals0, sp.S.Integers):
        return lattice(sp.S(declared).inf, sp.oo)
    if isinstance(declared, sp.FiniteSet) and len(declared) > 1 and all(point.is_Number for point in declared):
        points = sorted(sp.Rational(str(point)) for point in declared)
        steps = {after - before for before, after in pairwise(points)}
        is_even = len(steps) == 1 and all(point.is_Integer for point in points)
        return replace(lattice(points[0], points[-1], sp.gcd(list(steps))), members=() if is_even else tuple(points))
    if isinstance(declared, int | float | sp.Number):
        raise SymgenError(f"{name} needs a space here, such as sg.Real. Then family.fix({name}={declared}) sets it.")
    raise SymgenError(
        f"{declared!r} is not a space that {name} can live in. Use sg.Real, sg.Positive, sg.NonNegative, "
        "sg.UnitInterval, sg.Circle, sg.Binary, sg.Counts, sg.Categories(K), sg.Simplex, sg.PositiveDefinite, "
        "a SymPy Interval or increasing Range, or a set of numbers."
    )
