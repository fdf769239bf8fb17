"""Check the divergence and the entropy against the mean of the log-densities themselves."""

from contextlib import suppress
from itertools import permutations
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.spaces import SIDES
from symgen.model.members import DistributionPair
from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator
from symgen.verify.checker import Checker
from symgen.verify.evaluate import Values
from symgen.verify.information import mean_value, population_of

Parts = tuple[sp.Expr, sp.Expr]
"""closed + E[rest], in the engine's symbols."""


@np.errstate(all="ignore")
def check_divergence(
    checker: Checker, trial_params: DistributionPair, compiled: Any, divergence: Parts, entropy: Parts
) -> list[dict[Any, Any]]:
    """It returns the pairs of members that it tried, with the first also under the family's own names."""
    tried = []
    names = [variable.name for variable in checker.model.params]
    pairs = [
        (p, {name: q[name] for name in names})
        for p, q in permutations(checker.trial_params, 2)
        if _covers(checker, p, q)
    ]
    for number, (p, q) in enumerate([*pairs[:1], *pairs[1:][-1:]] or [(checker.trial_params[0], {})]):
        if (population := population_of(checker, Estimator(compiled.kernels), p)) is None:
            continue
        q, own = q or {name: p[name] for name in names}, population.log_density({})
        others = {name: value for name, value in population.arguments["values"].items() if name not in names}
        arguments = population.arguments | {"values": others}
        first, ratios = {name: p[name] for name in names}, own - population.log_density(q)
        both = dict(zip((v.name for v in trial_params.both.params), [*first.values(), *q.values()], strict=True))
        tried.append({**p, **both})
        numbers = [
            (mean_value(checker, *parts, {**p, **both}), values, what)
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


def _covers(checker: Checker, p: Values, q: Values) -> bool:
    """Whether q's parameters suit p's sizes, constants and covariates, and its support holds p's."""
    model = checker.model
    if any(p[size.name] != q[size.name] for size in model.sizes):
        return False
    other = {**p, **{variable.name: q[variable.name] for variable in model.params}}
    ends = [
        zip(SIDES, checker.points.ends(v, p), checker.points.ends(v, other), strict=True)
        for v, _ in model.moving_ends()
    ]
    wider = all(np.all(side * theirs >= side * ours) for own in ends for side, ours, theirs in own)
    return wider and checker.points.allows(model.params, other) and checker.points.is_defined(other)
