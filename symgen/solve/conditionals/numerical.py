"""A kernel that fits no identity: quadrature gives its expectations, slices its draws and Newton its mode."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import sympy as sp

from symgen.algebra.indexed import Holds, Index, fresh_index, over, substituted
from symgen.algebra.nodes import holds
from symgen.algebra.tensors import Before, LogStep, Term, at_indices, flattened, occurrences, total
from symgen.record.arrays import ABSCISSAS, Moment
from symgen.record.iteration import Coordinate, Extent, Run, Statement, Tabulated
from symgen.solve.conditionals.base import RANDOM, Conditional, NoExpectation, Setting
from symgen.solve.conditionals.gaussian import gradient, is_smooth, negated
from symgen.solve.conditionals.kernel import Kernel, sifted

WARMING = sp.Symbol("#warming")
"""Whether a sampler may still adapt its steps."""
_MOST_DIMENSIONS = 2
"""Of a product of quadrature rules, which is taken for every row. A kink takes too many points for one."""


@dataclass(eq=False)
class Numerical(Conditional):
    log_kernel: Tabulated = None  # type: ignore[assignment]
    points: sp.Expr = sp.S.Zero
    weights: sp.Expr = sp.S.One
    log_total: sp.Expr = sp.S.Zero
    _own_entropy: sp.Expr = sp.S.Zero

    @classmethod
    def find(cls, kernel: Kernel, setting: Setting) -> Self | None:
        space, node = kernel.space, kernel.node
        if space.definite or space.simplex or (space.categorical and not setting.sampled):
            return None
        found = cls(kernel, setting)
        unknown = found.array("value", kernel.axes, moment=Moment("value", (node.entry,)))
        values = {kernel.entry: unknown}
        if kernel.lag is not None:
            values[kernel.lag] = unknown.xreplace({node.indices[0]: Before(node.indices[0])})
        terms = [Term(substituted(_parted(term.body, kernel.entry), values), term.summed) for term in kernel.terms]
        found.log_kernel = Tabulated(total(terms), kernel.copies, unknown, is_batched=node.role != "params")
        if found.holds_outer(found.log_kernel.value):
            return None
        if node.role == "params":
            return found._by_newton(terms) if is_smooth(kernel.expr, [kernel.entry]) and not space.discrete else None
        # A sum over a lattice may have steps, but the start of another factor may then be an impossible one.
        others = [entry for entry in setting.latent if entry != node.entry]
        has_step = any(holds(step, [kernel.entry]) for step in kernel.expr.atoms(LogStep, Holds))
        has_step = has_step and (not space.discrete or holds(kernel.expr, others))
        if kernel.block or kernel.lag is not None or has_step:
            return found if setting.sampled else None
        return found._by_quadrature()

    def _by_newton(self, terms: list[Term]) -> Self:
        kernel, unknown = self.kernel, self.log_kernel.unknown
        assert unknown is not None
        primed = tuple(fresh_index(index.size) for index in kernel.block)
        first = gradient(terms, unknown)
        second = negated(gradient(first, at_indices(unknown, kernel.block, primed)))
        axes = (*kernel.copies, *kernel.block)
        derivatives = (Tabulated(total(first), axes, unknown), Tabulated(total(second), (*axes, *primed), unknown))
        information = self.array("information", kernel.axes)
        inputs = (self.node.symbol, Extent(kernel.axes, kernel.space), self._coupled, self.log_kernel, *derivatives)
        self.natural.append(Run((kernel.entry, information), "newton_maximum", inputs))
        self.coordinates.append(Coordinate(kernel.entry, kernel.space, information))
        return self

    def _by_quadrature(self) -> Self:
        axes, own = self.kernel.axes, fresh_index(ABSCISSAS)
        self.points, self.weights, self.log_total, self._own_entropy = (
            self.array(kind, (own, *axes) if k < 2 else axes, moment=Moment(kind, (self.node.entry,)))
            for k, kind in enumerate(("points", "weights", "log_total", "entropy"))
        )
        grid = self.array("grid", ())
        outputs = (self.points, self.weights, self.log_total, self._own_entropy, grid)
        inputs = (self.log_kernel, Extent(axes, self.kernel.space), self.node.name, grid)
        self.natural.append(Run(outputs, "quadrature_rule", inputs))
        return self

    @property
    def _coupled(self) -> str:
        """A letter for each axis: whether its entries are independent, coupled, or a chain."""
        chain = self.node.indices[:1] if self.kernel.lag is not None else ()
        return "".join("b" if j in self.kernel.block else "c" if j in chain else "i" for j in self.kernel.axes)

    def _expected(self, term: Term) -> Iterable[Term]:
        """The weighted sum over the points, of only the factors that hold the variable."""
        variable = self.node.entry
        whole = Term(_parted(term.body, variable), term.summed)
        holding, lacking = sifted(flattened([whole], lambda own: len(occurrences(own, variable)) > 1), [variable])
        yield from lacking
        for part in holding:
            function, entries = part.parted([variable])[0], occurrences(part.body, variable)
            if isinstance(function, LogStep):
                continue
            most = _MOST_DIMENSIONS if is_smooth(function, [variable]) else 1
            is_summed = any(index.slot < 0 for index in entries[0].atoms(Index))
            if entries[1:] or is_summed or _dimensions(function, self.setting) >= most:
                raise NoExpectation
            own = fresh_index(ABSCISSAS)
            point, weight = (self.at(a, entries[0]).xreplace({a.indices[0]: own}) for a in (self.points, self.weights))
            yield Term(part.body.xreplace({entries[0]: point}) * weight, (*part.summed, own))

    @property
    def log_mass(self) -> sp.Expr:
        return self.log_total

    def _entropy(self) -> sp.Expr:
        return self._own_entropy

    def log_density(self) -> tuple[list[Statement], sp.Expr] | None:
        if self.log_total == 0:
            return None
        return [], self.given_labels(self.kernel.expr - self.log_total)

    def draw(self) -> list[Statement]:
        axes = self.node.indices
        if self.setting.sampled:
            step = self.array("step", ())
            inputs = (self.node.symbol, Extent(axes, self.kernel.space), self._coupled, self.log_kernel, WARMING, step)
            return [Run((self.node.entry, step), "slice_draws", (RANDOM, *inputs))]
        own = self.points.indices[:1]
        rule = (Tabulated(self.given_labels(array), (*axes, *own)) for array in (self.points, self.weights))
        return [Run((self.node.entry,), "quadrature_draws", (RANDOM, Extent(axes, self.kernel.space), *rule))]

    def summaries(self) -> dict[str, sp.Expr]:
        points, weights, own = self.given_labels(self.points), self.given_labels(self.weights), self.points.indices[0]
        other = fresh_index(ABSCISSAS)
        mean = over((points * weights).xreplace({own: other}), other)
        return {"mean": mean, "variance": over(weights * (points - mean) ** 2, own)}

    def mode(self) -> list[Statement]:
        return []


def _dimensions(factor: sp.Expr, setting: Setting) -> int:
    """How many rules' points it already holds."""
    moments = (setting.arrays.moments.get(symbol) for symbol in factor.free_symbols)
    latent = [own for own in moments if own and own.kind in ("points", "value") and holds(own.of[0], setting.latent)]
    return len(latent)


def _parted(product: sp.Expr, variable: sp.Expr) -> sp.Expr:
    """exp(v + rest) as exp(v) exp(rest), so that a sum over the rows is taken once and not for each value of v."""

    def apart(factor: sp.Expr) -> sp.Expr:
        if not isinstance(factor, sp.exp):
            return factor
        own, rest = sp.sift(sp.Add.make_args(factor.args[0]), lambda term: holds(term, [variable]), binary=True)
        return sp.exp(sp.Add(*own)) * sp.exp(sp.Add(*rest))

    return sp.Mul(*map(apart, sp.Mul.make_args(product)))
