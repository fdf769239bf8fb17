"""One iteration of EM in numbers, for a few observations that each have a hidden label of 0 or 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.nodes import outermost
from symgen.algebra.spaces import Binary
from symgen.derive.incomplete.iterations import Point
from symgen.derive.joint.figures import SECTION
from symgen.record.sheet import Table
from symgen.record.steps import Detail, Line, Step, as_number, in_brief, line, listing, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.written import Given, Probability, Substituted
from symgen.runtime.names import name_of
from symgen.verify.boxes import number_of

_MOST_SHOWN = 12


def first_iteration(
    write: TensorWriter, steps: Sequence[Step], data: Any, fit: Any, after: Point
) -> list[Step | Table]:
    """`fit` is at the starting values, and `after` is the general algorithm's next point."""
    (seen, *others), (hidden, *more) = map(write.joint.having, ("data", "latent"))
    chances = np.asarray(fit.latent[hidden.name].mean) if hidden.space == Binary and not (others or more) else None
    if chances is None or np.ndim(data) != 1 or chances.shape != np.shape(data) or len(chances) > _MOST_SHOWN:
        return []
    x, z = write.together(seen.entry, hidden.entry, axes=seen.indices)
    header = ((x,), (Probability(Given(sp.Eq(z, 1, evaluate=False), x)),))
    rows = tuple(((as_number(float(own)),), (f"{chance:.4f}",)) for own, chance in zip(data, chances, strict=True))
    start = {write.names.marked(name_of(name), "old"): float(value) for name, value in fit.params.items()}
    facts = listing([line(sp.Symbol(name), "=", as_number(value)) for name, value in start.items()])
    opening = Step(
        SECTION,
        "first e-step",
        say("Start at {} with {}. The E-step gives:", line(write.names.iteration, "=", 0), facts),
        detail=Detail.BRIEF,
    )
    weights = [
        in_brief(step.lines[0].terms[0]) for step in steps if step.rule == f"update:{hidden.name}" and step.boxed
    ]
    values = start | {write.names.marked(name, "new"): value for name, value in after.items()}
    values |= {write.n.name: len(chances), seen.name: np.asarray(data, float).tolist()}
    values |= {own.base.name: chances.tolist() for own in weights if own.is_Indexed}
    updates = [_worked(step.lines[-1], values) for step in steps if step.boxed and step.rule.startswith("estimate:")]
    lines = tuple(own for own in updates if own)
    closing = Step(SECTION, "first m-step", ("With those weights in the sums, the M-step gives",), lines)
    return [opening, Table(SECTION, header, rows), *([closing] if len(lines) == len(after) else [])]


def _worked(update: Line, values: dict[Any, Any]) -> Line | None:
    """None unless the printed numbers give the algorithm's own value."""
    name, formula = in_brief(update.terms[0]), in_brief(update.terms[-1])
    numbers = {own: number_of(own, values) for own in outermost(formula, (sp.Sum, sp.Symbol))}
    printed = {own: as_number(float(f"{value:.5g}")) for own, value in numbers.items() if value is not None}
    found, again = number_of(name, values), number_of(formula.xreplace(printed), {})
    if found is None or again is None or not np.isclose(found, again, rtol=1e-3):
        return None
    put_in = Substituted(formula, sp.Tuple(*(sp.Tuple(*pair) for pair in printed.items())))
    return line(name, "=", put_in, "=", as_number(float(f"{found:.4g}")))
