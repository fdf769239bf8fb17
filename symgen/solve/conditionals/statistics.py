"""A kernel that is linear in a few statistics of its variable, and fits an integral identity."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Entry, Index, over, substituted
from symgen.algebra.integrals.integrand import ClosedForm
from symgen.algebra.integrals.matching import integrand_of
from symgen.algebra.nodes import holds
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Positive, Real
from symgen.algebra.tensors import (
    Term,
    flattened,
    occurrences,
    total,
)
from symgen.algebra.tidy import multiplied_out, tidy
from symgen.record.arrays import Moment
from symgen.record.iteration import Coordinate, Define, Extent, Run, Statement, Tabulated
from symgen.solve.conditionals.base import RANDOM, Conditional, NoExpectation, Setting
from symgen.solve.conditionals.kernel import Kernel


def by_statistic(terms: Iterable[Term], variable: sp.Expr) -> Iterator[tuple[sp.Expr | None, sp.Expr, Term]]:
    """Each term as an entry of the variable, a function of that entry alone, and its coefficient."""
    for term in terms:
        own, others = term.parted([variable])
        entries = occurrences(own, variable)
        if len(entries) <= 1 and _is_alone(own, entries):
            yield next(iter(entries), None), own, Term(others, term.summed)
        elif (opened := _opened(own, variable)) != own:
            yield from by_statistic(
                flattened(Term(part * others, term.summed) for part in sp.Add.make_args(opened)), variable
            )
        else:
            raise NoExpectation


def _is_alone(function: sp.Expr, entries: list[sp.Expr]) -> bool:
    bare = function.xreplace(dict.fromkeys(entries, sp.Dummy()))
    return len(bare.free_symbols) <= 1 and not bare.has(Index) and not function.is_Add


def _opened(own: sp.Expr, variable: sp.Expr) -> sp.Expr:
    """With brackets multiplied out, and powers of products and exponentials of sums taken apart."""

    def apart(factor: sp.Expr) -> sp.Expr:
        base, power = factor.as_base_exp()
        if holds(power, [variable]):
            return sp.Mul(*(base**part for part in sp.Add.make_args(multiplied_out(power))))
        if base.is_Mul and all(part.is_nonnegative for part in base.args):
            return sp.Mul(*(part**power for part in base.args))
        if base.is_Add and power.is_Integer and 0 < power < 5:
            inside, outside = sp.sift(base.args, lambda part: holds(part, [variable]), binary=True)
            rest = sp.Dummy(real=True)  # What is free of the variable stays together, or it would cancel.
            return multiplied_out((sp.Add(*inside) + rest) ** power).xreplace({rest: sp.Add(*outside)})
        return factor

    parts = [sp.Add.make_args(apart(factor)) for factor in sp.Mul.make_args(own)]
    products = [sp.S.One]
    for terms in parts:
        products = [left * right for left in products for right in terms]
    return sp.Add(*products)


def where_finite(form: ClosedForm | None) -> sp.Expr:
    if form is None:
        return sp.nan
    doubtful = [margin.value > 0 for margin in form.margins if not margin.value.is_positive]
    return sp.Piecewise((form.value, sp.And(*doubtful)), (sp.oo, True)) if doubtful else form.value


@dataclass(eq=False)
class ByIdentity(Conditional):
    """`integrand` is the identity for one copy, in stand-ins for the variable and its constants."""

    integrand: Any = None
    constants: dict[str, sp.Expr] = field(default_factory=dict)
    """The arrays, by their roles in the identity."""
    stand_ins: dict[sp.Expr, sp.Expr] = field(default_factory=dict)
    expectations: dict[sp.Expr, sp.Expr] = field(default_factory=dict)

    def _entropy(self) -> sp.Expr:
        # In terms of the labels' indices, as `entropy` expects.
        labels = {entry: index for index, entry in self.kernel.labels.items()}
        return -self.expect(self.log_density()[1]).xreplace(labels)

    def log_density(self) -> tuple[list[Statement], sp.Expr]:
        return [], self.given_labels(self.in_arrays(self.integrand.log_density))

    def in_arrays(self, expr: sp.Expr) -> sp.Expr:
        return substituted(expr, self.stand_ins)

    def _moment(
        self, statistic: sp.Expr, value: sp.Expr, wish: str, last: tuple[Index, ...] = (), **kind: bool
    ) -> sp.Expr:
        self.expectations[statistic] = self.define(
            self.derived, wish, value, last, moment=Moment("mean", (statistic,)), **kind
        )
        return self.expectations[statistic]


@dataclass(eq=False)
class ScalarConditional(ByIdentity):
    _mode: sp.Expr = sp.S.Zero
    _standard: sp.Expr = sp.S.Zero
    """It stands for a draw in the identity's standard form."""

    @classmethod
    def find(cls, kernel: Kernel, setting: Setting) -> Self | None:
        space, entry = kernel.space, kernel.entry
        is_interval = not (space.free_symbols or space.discrete or space.circular or space.simplex)
        if kernel.block or kernel.lag is not None or not is_interval:
            return None
        x = sp.Dummy("x", **kernel.node.symbol.assumptions0)
        groups: dict[sp.Expr, list[Term]] = {}
        try:
            for _, statistic, coefficient in by_statistic(kernel.terms, entry):
                groups.setdefault(statistic.xreplace({entry: x}), []).append(coefficient)
        except NoExpectation:
            return None
        groups.pop(sp.S.One, None)
        naturals, log_kernel = {}, sp.S.Zero
        for statistic, terms in groups.items():
            content, rest = with_content(total(terms))
            naturals[own := sp.Dummy("eta", real=True, positive=setting.signs.of(rest) == 1 or None)] = rest
            log_kernel += content * (rest if rest.is_number else own) * statistic
        is_parameter = kernel.node.role == "params"
        integrand = integrand_of(log_kernel, x, space, Signs({x: space}), with_jacobian=not is_parameter)
        found = cls(kernel, setting, integrand=integrand, stand_ins={x: entry})
        if integrand is None or found.holds_outer(*naturals.values()):
            return None
        found.name = integrand.NAME
        return found._as_estimate(naturals) if is_parameter else found._as_distribution(naturals)

    def _as_estimate(self, naturals: dict[sp.Expr, sp.Expr]) -> Self | None:
        if (maximiser := self.integrand.mode()) is None:
            return None
        self.stand_ins |= {
            eta: self.define(self.natural, "S", value) for eta, value in naturals.items() if maximiser.value.has(eta)
        }
        self._mode = self.in_arrays(tidy(maximiser.value, self.integrand.signs))
        self.coordinates.append(Coordinate(self.node.entry, self.node.space))
        return self

    def _as_distribution(self, naturals: dict[sp.Expr, sp.Expr]) -> Self | None:
        positive = {margin.value for margin in self.integrand.margins}
        named, arrays = {}, dict[sp.Expr, sp.Expr]()
        for role, value in self.integrand.constants.items():
            named[role] = value if value.is_number else sp.Dummy(role, real=True, positive=(value in positive) or None)
            if value.is_number:
                self.constants[role] = value
                continue
            if is_linear := value.is_polynomial(*naturals) and sp.Poly(value, *naturals).total_degree() == 1:
                entries = total([Term(multiplied_out(value).xreplace(naturals))])
            else:
                arrays |= {
                    eta: self.define(self.natural, "S", naturals[eta])
                    for eta in naturals
                    if value.has(eta) and eta not in arrays
                }
                entries = value.xreplace(arrays)
            array = self.define(self.natural if is_linear else self.derived, role, entries, positive=value in positive)
            self.constants[role] = self.stand_ins[named[role]] = array
            self.coordinates += [Coordinate(array, Positive if value in positive else Real)]
        self.integrand = replace(self.integrand, constants=named)
        self._standard = sp.Dummy(real=True, positive=None if "m" in named else True)
        return self if self.integrand.sampler(self._standard) else None

    def _of(self, statistic: sp.Expr) -> sp.Expr:
        """The array of a statistic's expectations. The statistic is of the typical entry."""
        if statistic not in self.expectations:
            form = self.integrand.expectation(statistic.xreplace({self.node.entry: self.integrand.variable}))
            if form is None:
                raise NoExpectation
            wish = "mean" if statistic == self.node.entry else "mean_log" if statistic.has(sp.log) else "mean_power"
            self._moment(statistic, self.in_arrays(where_finite(form)), wish, positive=bool(statistic.is_positive))
        return self.expectations[statistic]

    def _expected(self, term: Term) -> Iterable[Term]:
        for entry, statistic, rest in by_statistic([term], self.node.entry):
            if entry is None:
                yield rest
            else:
                yield rest.times(self.at(self._of(statistic.xreplace({entry: self.node.entry})), entry))

    def draw(self) -> list[Statement]:
        (method, _, arguments), value = self.integrand.sampler(self._standard)
        axes = self.node.indices
        noise = self.array("noise", axes)
        inputs = (Tabulated(self.given_labels(self.in_arrays(argument)), axes) for argument in arguments)
        return [
            Run((noise,), "standard_draws", (RANDOM, method, Extent(axes), *inputs)),
            Define(self.node.entry, self.given_labels(self.in_arrays(value)).xreplace({self._standard: noise})),
        ]

    def summaries(self) -> dict[str, sp.Expr]:
        x = self.integrand.variable
        mean, square = (self.in_arrays(where_finite(self.integrand.expectation(power))) for power in (x, x**2))
        return {"mean": self.given_labels(mean), "variance": self.given_labels(square - mean**2)}

    def mode(self) -> list[Statement]:
        return [Define(self.node.entry, self._mode)]


def with_content(coefficient: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The numeric factor, with the sign, and the rest: -S/2 gives (-1/2, S)."""
    content, rest = coefficient.primitive() if coefficient != 0 else (sp.S.One, coefficient)
    if all(term.as_coeff_Mul()[0].is_negative for term in sp.Add.make_args(rest)):
        return -content, -rest
    return content, rest


class DirichletConditional(ByIdentity):
    @classmethod
    def find(cls, kernel: Kernel, setting: Setting) -> Self | None:
        entry = kernel.entry
        if not kernel.space.simplex or kernel.block or kernel.lag is not None:
            return None
        pairs = [term.parted([entry]) for term in kernel.terms]
        if any(own != sp.log(entry) for own, _ in pairs):
            return None
        last = kernel.node.indices[-1]
        powers = total(Term(others, term.summed) for (_, others), term in zip(pairs, kernel.terms, strict=True))
        x, eta = (Entry(sp.Dummy(positive=True), last) for _ in "12")
        integrand = integrand_of(over(eta * sp.log(x), last), x, kernel.space, Signs({x: kernel.space}))
        assert integrand
        terms = tuple(flattened([Term(over(kernel.expr, last))]))
        found = cls(
            replace(kernel, terms=terms, copies=kernel.copies[:-1], block=(last,)), setting, stand_ins={x: entry}
        )
        if found.holds_outer(powers):
            return None
        found.name = integrand.NAME
        if kernel.node.role == "params":
            found.integrand, found.stand_ins[eta] = integrand, found.define(found.natural, "N", powers, (last,))
            found.coordinates.append(Coordinate(entry, kernel.space))
            return found
        value = total([Term(integrand.constants["alpha"].xreplace({eta: powers}))])
        found.constants["alpha"] = found.stand_ins[eta] = found.define(
            found.natural, "alpha", value, (last,), positive=True
        )
        found.integrand = replace(integrand, constants={"alpha": eta})
        found.coordinates.append(Coordinate(found.constants["alpha"], Positive))
        return found

    def _expected(self, term: Term) -> Iterable[Term]:
        statistic = sp.log(self.node.entry)
        for entry, own, rest in by_statistic([term], self.node.entry):
            if entry is not None and own != sp.log(entry):
                raise NoExpectation
            if statistic not in self.expectations:
                value = derivative(self.integrand.log_normaliser, self.integrand.constants["alpha"])
                self._moment(statistic, self.in_arrays(value), "mean_log", self.kernel.block)
            yield rest if entry is None else rest.times(self.at(self.expectations[statistic], entry))

    def draw(self) -> list[Statement]:
        axes = self.node.indices
        alpha = Tabulated(self.given_labels(self.constants["alpha"]), axes)
        return [Run((self.node.entry,), "simplex_draws", (RANDOM, Extent(axes), alpha))]

    def summaries(self) -> dict[str, sp.Expr]:
        found = {"mean": self.integrand.mean().value, "variance": self.integrand.variance()}
        return {name: self.given_labels(self.in_arrays(value)) for name, value in found.items()}

    def mode(self) -> list[Statement]:
        return [Define(self.node.entry, self.in_arrays(self.integrand.mode().value))]
