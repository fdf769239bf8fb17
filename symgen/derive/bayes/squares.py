"""The algebra behind what a completed square leaves over, where the data enter by their mean."""

from collections.abc import Sequence

import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.matrices import Mat, is_matrix
from symgen.algebra.nodes import holds
from symgen.derive.bayes.display import in_sums
from symgen.derive.bayes.results import PosteriorResults, in_order
from symgen.record.steps import Step, line, say
from symgen.record.written import InOrder, Ratio


def square_identities(results: PosteriorResults, section: str) -> list[Step]:
    write, model, stages = results.write, results.write.model, results.inference.stages
    if not (stages and stages[0].is_square) or model.columns[1:]:
        return []
    x, centre = model.data[0].symbol, stages[0].variable
    if free_indices(x) or not (is_matrix(x) or model.log_density.has(x - centre, centre - x)):
        return []
    t, bar = sp.Symbol(centre.name), sp.Symbol(write.names.marked(x.name, "bar"))
    a, b, u, v = (sp.Symbol(write.names.kept(("two squares", own), *own)) for own in ("AC", "BE", "ur", "wy"))
    row = sp.IndexedBase(x.name)[write.i]
    split = InOrder(sp.Sum(_square(row, bar), write.rows), write.n * _square(t, bar))
    merged = InOrder((a + b) * _square(t, Ratio(a * u + b * v, a + b)), in_order(Ratio(a * b, a + b), _square(u, v)))
    lines = (
        line(sp.Sum(_square(row, t), write.rows), "=", split),
        line(InOrder(a * _square(t, u), b * _square(t, v)), "=", merged),
    )
    if not holds(results.inference.joint.log_prior, [centre]):
        return [Step(section, "one square", ("To complete the square, we will split the data's squares:",), lines[:1])]
    words = (
        "Two identities will complete the square, and show what that leaves over. The first splits the data's squares, "
        "and the second merges the sample's square with the prior's"
    )
    closing = (
        ". For vectors, read each square as a quadratic form, with the density's own matrix in the middle:"
        if is_matrix(x)
        else ":"
    )
    meaning = say("We take {} as the sample's mean, and {} as the prior's centre. ", u, v)
    if (found := _weights(results)) is None:
        meaning += say("{} and {} are the weights of their squares.", a, b)
    else:
        meaning += say("Their weights are {} and {}.", line(a, "=", found[0]), line(b, "=", found[1]))
    return [Step(section, "two squares", (words + closing,), lines), Step(section, "their letters", meaning)]


def _weights(results: PosteriorResults) -> list[sp.Expr] | None:
    """The precisions of the sample's square and of the prior's. For vectors, the multiples of one matrix."""
    stage, joint = results.inference.stages[0], results.inference.joint
    squares = [stage.like(own, stage.space) for own in (joint.n * joint.objective, joint.log_prior)]
    precisions: Sequence[sp.Expr] = [next(iter(own.constants.values())) for own in squares if own]
    if is_matrix(stage.variable):
        precisions, matrices = zip(*(own.as_independent(Mat, as_Add=False) for own in precisions), strict=True)
        precisions = precisions if len(set(matrices)) == 1 else []
    return [in_sums(results.write, own) for own in precisions] if len(precisions) == 2 else None


def _square(first: sp.Expr, second: sp.Expr) -> sp.Expr:
    return InOrder(first, -second) ** 2
