"""Source for the distribution function, quantiles and draws, where an integral identity fits the density."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Binder, Switch, looked_up
from symgen.algebra.integrals.matching import integrand_of
from symgen.algebra.integrals.scalar import ScalarIntegrand
from symgen.algebra.matrices import Det, Tr
from symgen.algebra.nodes import Observed, Part, holds, outermost, size
from symgen.algebra.roots import invert
from symgen.algebra.signs import MAX_SIZE
from symgen.algebra.tidy import factored, multiplied_out
from symgen.codegen.body import Body, tuple_of
from symgen.model.model import FamilyModel

STANDARD = sp.Dummy("standard", real=True)


@dataclass(frozen=True)
class Standardised:
    method: str
    shapes: tuple[sp.Expr, ...]
    rising: bool
    forward: sp.Expr
    """The standard variable, in the data."""
    backward: sp.Expr
    """The data, in STANDARD."""

    def write(self, body: Body, data: sp.Expr) -> None:
        body.names.bind(STANDARD, body.names.fresh("standard"))
        body.call(
            "return StandardForm",
            repr(self.method),
            f"({tuple_of([body.source(shape) for shape in self.shapes])})",
            repr(self.rising),
            f"lambda {body.names[data]}: {body.source(self.forward)}",
            f"lambda {body.names[STANDARD]}: {body.source(self.backward)}",
        )


def standardised(model: FamilyModel) -> Standardised | None:
    (variable, *others), log_density = model.data, looked_up(model.log_density)
    space, data = variable.space, variable.symbol
    if others or variable.shape or space.discrete or space.circular or model.data_constraints:
        return None
    if not model.family.normalised or size(log_density) > MAX_SIZE or log_density.has(Switch, sp.Piecewise):
        return None
    # The identities would take whatever is observed for a sample's rows.
    parts = outermost(sp.Tuple(data, log_density, space.low, space.high), (Observed, Part, Binder, Tr, Det))
    if any(part != data and holds(part, [data]) for part in parts):
        return None
    masks = {part: sp.Dummy(real=True, positive=model.signs.strictly(part) or None) for part in parts}
    x, space = masks[data], space.map(lambda end: end.xreplace(masks))
    found = integrand_of(log_density.xreplace(masks), x, space, model.signs)
    if not isinstance(found, ScalarIntegrand) or (pair := found.standardised()) is None:
        return None
    (method, _, shapes), forward = pair[0], _joined(pair[1])
    if not (sign := found.signs.of(derivative(forward, x))):
        return None
    if method == "beta" and sign < 0:  # The lower tail keeps its digits near zero.
        shapes, forward, sign = shapes[::-1], multiplied_out(1 - forward), 1
    if shapes and set(shapes) == {1}:
        method, shapes = "uniform" if method == "beta" else "standard_exponential", ()
    if (backward := invert(forward, STANDARD, x, found.signs)) is None:
        return None
    *shapes, forward, backward = sp.Tuple(*shapes, forward, backward).xreplace({m: p for p, m in masks.items()})
    return Standardised(method, tuple(shapes), sign > 0, forward, backward)


def _joined(expr: sp.Expr) -> sp.Expr:
    """x^k/s^k as (x/s)^k, and likewise for exponentials and logarithms, so that no factor overflows alone."""
    joined = sp.powsimp(sp.factor_terms(expr), force=True)
    joined = joined.replace(sp.exp, lambda exponent: sp.exp(factored(exponent)))
    return joined.replace(
        lambda node: node.is_Add and all(isinstance(term.as_coeff_Mul()[1], sp.log) for term in node.args),
        lambda node: sp.logcombine(node, force=True),
    )
