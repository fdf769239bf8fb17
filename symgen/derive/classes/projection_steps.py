"""Fisher's criterion, which the weights of a linear discriminant maximise."""

import sympy as sp

from symgen.derive.bayes.results import in_order
from symgen.derive.classes.boundary import Boundary
from symgen.record.steps import Step, line, say
from symgen.record.writer import Writer
from symgen.record.written import Bracketed, InOrder, Ratio

PROJECTION = "Fisher's discriminant"


def projection_steps(write: Writer, boundary: Boundary) -> list[Step]:
    """Where two classes differ only in their mean vectors, and share a covariance matrix."""
    if boundary.distance is None or not boundary.moments:
        return []
    first, second, variance, w = map(write.plain, (*boundary.moments, boundary.weights[0].name))
    if not isinstance(variance, sp.MatrixSymbol):
        return []
    v, gap = (sp.MatrixSymbol(write.names.kept(own, *own), variance.rows, 1) for own in (("v", "u"), ("delta", "g")))
    criterion = sp.Symbol(write.names.kept("criterion", "J", "F"))
    between, within = (Bracketed(in_order(v.T, *rest)) for rest in ([gap], [variance, v]))
    opening = say(
        "For two classes with different means, the boundary's weights also come from an argument that needs only "
        "the means and the covariance. Write {}, and "
        "project the data onto a direction {}. Fisher's criterion is the squared gap between the projected means, "
        "over the projected variance within a class:",
        line(gap, "=", InOrder(first, -second)), v,
    )  # fmt: skip
    two = sp.Integer(2)
    stationary = line(in_order(two, between, within, gap), "=", in_order(two, between**2, variance, v))
    solved = say(
        "The length of {} does not change {}, so it has a maximum, as it is continuous on the unit sphere. That "
        "maximum is positive, so the brackets there are numbers other than zero, and {} is a multiple of {}. So "
        "the best direction is",
        v, criterion, in_order(variance, v), gap,
    )  # fmt: skip
    closing = say(
        "With data, put in the estimate of {}. Any multiple of it gives the same direction. So we may use the sum "
        "of the outer products of the observations' deviations from their class means, which is called the "
        "within-class scatter matrix.",
        variance,
    )
    return [
        Step(PROJECTION, "criterion", opening, (line(criterion, "=", Ratio(between**2, within.args[0])),)),
        Step(PROJECTION, "quotient", ("By the quotient rule, its gradient is zero where",), (stationary,)),
        Step(PROJECTION, "direction", solved, (line(v, "proportional", in_order(variance**-1, gap), "=", w),)),
        Step(PROJECTION, "scatter", closing),
    ]
