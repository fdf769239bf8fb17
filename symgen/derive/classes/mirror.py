"""Two equally probable classes that differ only in the centre of a symmetric density."""

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.integrals.cumulative import cumulative_of
from symgen.algebra.masses import ScalarDensity
from symgen.algebra.nodes import holds
from symgen.algebra.spaces import Positive, Real
from symgen.algebra.tails import Arccot
from symgen.algebra.tidy import factored, multiplied_out
from symgen.derive.classes.boundary import LABELS, Boundary
from symgen.record.steps import Evidence, Step, line, say
from symgen.record.written import InOrder
from symgen.solve.integrate.expectation.distribution import density_of
from symgen.verify.compiled import agree
from symgen.verify.evaluate import value_of

_DISTANCE = sp.Dummy(real=True)


def _about_centre(boundary: Boundary) -> sp.Expr | None:
    """The log-density in the distance from the centre, where it is symmetric."""
    classes, model = boundary.classes, boundary.classes.model
    if (
        classes.own_parameters[1:]
        or model.columns[1:]
        or any(v.shape for v in model.variables)
        or model.data[0].space != Real
    ):
        return None
    shifted = model.log_density.xreplace({model.data[0].symbol: classes.own_parameters[0] + _DISTANCE})
    is_mirrored = not holds(shifted, classes.own_parameters) and shifted.xreplace({_DISTANCE: -_DISTANCE}) == shifted
    return shifted if is_mirrored else None


def _falls(boundary: Boundary, log_density: sp.Expr) -> bool:
    signs, further = boundary.classes.model.signs, sp.Dummy(positive=True)
    slope = factored(derivative(log_density.xreplace({_DISTANCE: further}), further))
    return bool(signs.assuming({further: Positive}).strictly(-slope))


def midpoint_steps(boundary: Boundary, section: str, score: sp.Expr) -> list[Step]:
    if (shifted := _about_centre(boundary)) is None:
        return []
    write, (centre,) = boundary.write, boundary.classes.own_parameters
    middle = sp.together(sp.Add(*(boundary.of_member(centre, label) for label in LABELS)) / 2)
    words = say(
        "The densities are mirror images about the midpoint. So with equally probable classes, {} at",
        line(score, "=", 0),
    )
    if _falls(boundary, shifted):
        words = (
            "The density falls with the distance from its centre. So with equally probable classes we choose the "
            "class with the nearer centre, and the only boundary is the midpoint",
        )
    shown = line(write.plain(boundary.classes.model.data[0].symbol), "=", write.plain(middle))
    return [Step(section, "midpoint", words, (shown,), evidence=Evidence.PROVED)]


def tail_steps(boundary: Boundary, section: str, error: sp.Expr) -> list[Step]:
    """The error as one tail of the density, where that has a closed form. It is compared with quadrature."""
    if (shifted := _about_centre(boundary)) is None or not _falls(boundary, shifted):
        return []
    write, model, checker = boundary.write, boundary.classes.model, boundary.classes.whole.checker
    (centre,), others = boundary.classes.own_parameters, tuple(shifted.free_symbols - {_DISTANCE})
    half = sp.Symbol(write.names.kept("half distance", "h", "d", "s"), positive=True)
    spaces = tuple(model.signs.spaces[own] for own in others)
    if (found := cumulative_of(ScalarDensity(shifted, _DISTANCE, Real, others, spaces))) is None:
        return []
    tail = found.above.xreplace({_DISTANCE: half}).replace(Arccot, lambda u: sp.pi / 2 - sp.atan(u))
    tail, values = write.plain(multiplied_out(tail)), checker.trial_params[0]
    masses = checker.integrator.masses(values, [cut := float(values[centre.name]) + 0.7])
    agree(float(value_of(tail, values | {half.name: 0.7})), masses.masses[masses.points > cut].sum(), "tail", 1000)
    u, (first, second) = (
        sp.Symbol(write.names.kept("from centre", "u", "v", "y")),
        (write.plain(boundary.of_member(centre, k)) for k in LABELS),
    )
    density = write.plain(density_of(model).xreplace({model.data[0].symbol: centre + u}))
    words = say(
        "With two equally probable classes, let {}. An observation is wrongly classed when it lies more than {} "
        "from its "
        "own centre, towards the other. By symmetry that chance is the same in each class, so",
        line(write.plain(half), "=", sp.Abs(InOrder(second, -first), evaluate=False) / 2), write.plain(half),
    )  # fmt: skip
    return [
        Step(
            section,
            "one tail",
            words,
            (line(error, "=", sp.Integral(density, (u, write.plain(half), sp.oo)), "=", tail),),
        )
    ]
