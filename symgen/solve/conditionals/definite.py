"""A positive definite variable whose kernel is linear in its log-determinant, and in it or its inverse."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import over_all
from symgen.algebra.integrals.integrand import ClosedForm
from symgen.algebra.integrals.matching import integrand_of
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Det, Inv, Mat, product, trace, word
from symgen.algebra.nodes import holds
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Positive, PositiveDefinite
from symgen.algebra.tensors import (
    InverseEntry,
    LogDet,
    Symmetric,
    Term,
    occurrences,
    partial,
    terms_of,
    total,
)
from symgen.algebra.tidy import multiplied_out
from symgen.record.iteration import Coordinate, Define, Extent, Run, Statement, Tabulated
from symgen.solve.conditionals.base import RANDOM, NoExpectation, Setting
from symgen.solve.conditionals.kernel import Kernel, terms_holding
from symgen.solve.conditionals.statistics import ByIdentity, where_finite, with_content


@dataclass(eq=False)
class WishartConditional(ByIdentity):
    """The identity's U is the variable or its inverse."""

    _kind: type[Symmetric] = Symmetric
    """Of the entries of U."""

    @classmethod
    def find(cls, kernel: Kernel, setting: Setting) -> Self | None:
        entry = kernel.entry
        if not kernel.space.definite or len(kernel.block) != 2 or kernel.lag is not None:
            return None
        terms = terms_holding(kernel.terms, [entry])
        kinds = {type(term.parted([entry])[0]) for term in terms} - {LogDet}
        if kinds not in ({Symmetric}, {InverseEntry}):
            return None
        (kind,), (a, b) = kinds, kernel.block
        logs, linear = sp.sift(terms, lambda term: isinstance(term.parted([entry])[0], LogDet), binary=True)
        power = total(Term(term.parted([entry])[1], term.summed) for term in logs)
        bare = [
            Term(t.body.xreplace({e: Symmetric(*e.args) for e in occurrences(t.body, entry)}), t.summed) for t in linear
        ]
        scatter = total(Term(-2 * partial(term.body, entry), term.summed) for term in bare)
        x, psi = (Mat(sp.Dummy(), a.size, a.size, sp.true) for _ in "12")
        eta, is_parameter = sp.Dummy(real=True), kernel.node.role == "params"
        log_kernel = eta * sp.log(Det(x)) - trace(product(psi, Inv(x) if kind is InverseEntry else x)) / 2
        integrand = integrand_of(log_kernel, x, kernel.space, Signs({}), with_jacobian=not is_parameter)
        found = cls(kernel, setting)
        if integrand is None or found.holds_outer(power, scatter):
            return None
        found._kind, found.name = kind, f"inverse {integrand.NAME}" if kind is InverseEntry else integrand.NAME
        if is_parameter:
            content, power = with_content(power)
            found.stand_ins[eta] = content * found.define(found.natural, "N", power)
            found.integrand, found.coordinates = integrand, [Coordinate(entry, kernel.space)]
        else:
            degrees = total([Term(multiplied_out(integrand.constants["nu"]).xreplace({eta: power}))])
            found.constants["nu"] = found.stand_ins[eta] = found.define(found.natural, "nu", degrees, positive=True)
            found.integrand = replace(integrand, constants={"nu": eta, "Psi": psi})
        found.constants["Psi"] = found.define(
            found.natural, "S" if is_parameter else "Psi", scatter, (a, b), symmetric=True
        )
        if not is_parameter:
            found.coordinates = [
                Coordinate(found.constants["nu"], Positive),
                Coordinate(found.constants["Psi"], PositiveDefinite),
            ]
        return found

    def in_arrays(self, expr: sp.Expr) -> sp.Expr:
        """For a number, or a multiple of Psi or of its inverse."""
        psi, x = self.integrand.constants["Psi"], self.integrand.variable
        scale, matrices = word(expand_logs(expr, self.integrand.signs))
        own = self.constants["Psi"]
        logs = {sp.log(Det(psi)): LogDet(*own.args[:-2]), sp.log(Det(x)): LogDet(*self.node.entry.args[:-2])}
        inner = over_all(own * self._kind(*self.node.entry.args), self.kernel.block)
        scale = scale.xreplace(logs | {trace(product(psi, self.integrand.inner)): inner} | self.stand_ins)
        return scale * sp.Mul(*(InverseEntry(*own.args) if isinstance(matrix, Inv) else own for matrix in matrices))

    def _of(self, kind: type) -> sp.Expr:
        """The expectations of U and of its log-determinant are derivatives of the log-partition function."""
        entry, nu, psi = self.node.entry, self.constants["nu"], self.constants["Psi"]
        statistic = LogDet(*entry.args[:-2]) if kind is LogDet else kind(*entry.args)
        if statistic in self.expectations:
            return self.expectations[statistic]
        partition = self.in_arrays(self.integrand.log_normaliser)
        if kind is LogDet:
            sign = -1 if self._kind is InverseEntry else 1
            return self._moment(statistic, total([Term(2 * sign * derivative(partition, nu))]), "mean_log_det")
        if kind is self._kind:
            value = total([Term(-2 * partial(partition, psi))])
        else:
            form = replace(self.integrand, inner=Inv(self.integrand.variable)).mean()
            margin = form.margins[0]._replace(value=self.in_arrays(form.margins[0].value))
            value = where_finite(ClosedForm(self.in_arrays(form.value), (margin,)))
        return self._moment(
            statistic, value, "mean" if kind is Symmetric else "mean_inverse", self.kernel.block, symmetric=True
        )

    def _expected(self, term: Term) -> Iterable[Term]:
        for part in terms_holding([term], [self.node.entry]):
            own, rest = part.parted([self.node.entry])
            if not isinstance(own, Symmetric | LogDet):
                raise NoExpectation
            yield Term(rest * self.at(self._of(type(own)), own), part.summed)

    def expect(self, expr: sp.Expr) -> sp.Expr:
        if not holds(expr, variable := [self.node.entry]):
            return expr
        return super().expect(total(terms_of(expr, lambda bracket: holds(bracket, variable))))

    def draw(self) -> list[Statement]:
        axes, u = self.node.indices, self.array("U", self.node.indices, symmetric=True)
        nu, psi = (self.given_labels(value) for value in self.constants.values())
        inputs = (RANDOM, Extent(axes), Tabulated(nu, axes[:-2]), Tabulated(psi, axes))
        return [Run((u,), "definite_draws", inputs), Define(self.node.entry, self._kind(*u.args))]

    def summaries(self) -> dict[str, sp.Expr]:
        nu, psi = self.constants.values()
        if self._kind is Symmetric:
            mean = -2 * partial(self.in_arrays(self.integrand.log_normaliser), psi)
            variance = total([Term(-2 * partial(mean, psi))])
        else:
            (a, b), free = self.kernel.block, nu - self.kernel.block[0].size
            squares = (free + 1) * psi**2 + (free - 1) * psi.xreplace({b: a}) * psi.xreplace({a: b})
            variance = sp.Piecewise((squares / (free * (free - 1) ** 2 * (free - 3)), free > 3), (sp.oo, True))
        return {"mean": self.given_labels(self._of(Symmetric)), "variance": self.given_labels(variance)}

    def mode(self) -> list[Statement]:
        return [Define(self.node.entry, self.in_arrays(self.integrand.mode().value))]
