"""Source for the distribution function, quantiles and draws, where an integral identity fits the density."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.indexed import Binder, Switch, free_indices, looked_up
from symgen.algebra.integrals.cumulative import standard_variable
from symgen.algebra.matrices import Det, Tr
from symgen.algebra.nodes import Observed, Part, holds, outermost, size
from symgen.algebra.roots import invert
from symgen.algebra.signs import MAX_SIZE
from symgen.algebra.spaces import Real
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
    found = standard_variable(log_density.xreplace(masks), x, space, model.signs)
    if found is None or (backward := invert(found.value, STANDARD, x, found.signs)) is None:
        return None
    *shapes, forward, backward = sp.Tuple(*found.shapes, found.value, backward).xreplace(
        {m: p for p, m in masks.items()}
    )
    return Standardised(found.method, tuple(shapes), found.rising, forward, backward)


def location_of(model: FamilyModel) -> sp.Expr | None:
    """What one observed number is measured from, if the covariates enter the density in no other way."""
    (variable, *others), covariates = model.data, [own.symbol for own in model.given]
    if others or variable.shape or variable.space != Real or model.data_constraints or not model.family.normalised:
        return None
    data, log_density = variable.symbol, looked_up(model.log_density)
    for total in sorted(log_density.atoms(sp.Add), key=sp.default_sort_key):
        for location in (data - sign * total for sign in (1, -1) if sign * data in total.args):
            is_shift = holds(location, covariates) and not holds(location, [data]) and not free_indices(location)
            if is_shift and not holds(log_density.xreplace({data: data + location}), covariates):
                return location
    return None
