"""Check the divergence and the entropy against the mean of the log-densities themselves."""

from contextlib import suppress
from itertools import permutations
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.spaces import SIDES
from symgen.model.members import Members
from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator
from symgen.verify.checker import Bench
from symgen.verify.evaluate import Values
from symgen.verify.information import mean_value, population_of

Parts = tuple[sp.Expr, sp.Expr]
"""closed + E[rest], in the engine's symbols."""


@np.errstate(all="ignore")
def check_divergence(
    bench: Bench, members: Members, compiled: Any, divergence: Parts, entropy: Parts
) -> list[dict[Any, Any]]:
    """It returns the pairs of members that it tried, with the first also under the family's own names."""
    tried = []
    names = [variable.name for variable in bench.model.params]
    pairs = [(p, {name: q[name] for name in names}) for p, q in permutations(bench.members, 2) if _covers(bench, p, q)]
    for number, (p, q) in enumerate([*pairs[:1], *pairs[1:][-1:]] or [(bench.members[0], {})]):
        if (population := population_of(bench, Estimator(compiled.kernels), p)) is None:
            continue
        q, own = q or {name: p[name] for name in names}, population.log_density({})
        others = {name: value for name, value in population.arguments["values"].items() if name not in names}
        arguments = population.arguments | {"values": others}
        first, ratios = {name: p[name] for name in names}, own - population.log_density(q)
        both = dict(zip((v.name for v in members.both.params), [*first.values(), *q.values()], strict=True))
        tried.append({**p, **both})
        numbers = [
            (mean_value(bench, *parts, {**p, **both}), values, what)
            for parts, values, what in ((entropy, -own, "the entropy"), (divergence, ratios, "the divergence"))
            if parts[1] == 0 or not number
        ]
        with suppress(SymgenError):  # Quadrature may find the expectation too large to compute.
            numbers.append((compiled.entropy(first, **arguments), -own, "the compiled entropy"))
            numbers.append((compiled.divergence(first, q, **arguments), ratios, "the compiled divergence"))
        for claimed, values, what in numbers:
            if claimed is not None:
                population.check(np.ravel(claimed)[0], values, what)
    return tried


def _covers(bench: Bench, p: Values, q: Values) -> bool:
    """Whether q's parameters suit p's sizes and constants, and its support holds p's."""
    model = bench.model
    if any(p[size.name] != q[size.name] for size in model.sizes):
        return False
    other = {**p, **{variable.name: q[variable.name] for variable in model.params}}
    ends = [
        zip(SIDES, bench.points.ends(v, p), bench.points.ends(v, other), strict=True) for v, _ in model.moving_ends()
    ]
    wider = all(np.all(side * theirs >= side * ours) for own in ends for side, ours, theirs in own)
    return wider and bench.points.allows(model.params, other)
