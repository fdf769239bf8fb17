"""Trials of the method of moments against quadrature and a numerical root."""

from collections.abc import Iterator
from typing import Any

from scipy import optimize

from symgen.derive.matching.equations import MomentEquations
from symgen.runtime.errors import SymgenError
from symgen.verify.boxes import Reference
from symgen.verify.compiled import agree
from symgen.verify.evaluate import value_of


def trials(matched: MomentEquations) -> Iterator[Reference]:
    """With the estimates from a numerical root of the equations, whose left sides quadrature checks."""
    checker, write, names = matched.checker, matched.write, [parameter.name for parameter in matched.model.parameters]
    for param_values in checker.trial_params:
        trial = checker.trial(param_values, 24)
        values = trial.values | {write.n.name: len(trial.rows)}
        values |= {m.name: value_of(write.mean(statistic), values) for m, statistic in matched.statistics.items()}
        for key in (key for key in matched.results.by_key if key.startswith(("moment", "variance"))):
            result = matched.results.by_key[key]
            if (actual := result.reference(values)) is not None:
                agree(float(checker.points.table(result.value, values)), actual, key, 10 * (1 + abs(actual)))

        def errors(point: Any, values: Reference = values) -> list[float]:
            at = values | dict(zip(names, point, strict=True))
            return [float(checker.points.table(left - right, at)) for left, right in matched.equations]

        try:
            fitted = list(matched.searched(values).values())
        except SymgenError:
            continue
        root = optimize.root(errors, fitted, tol=1e-12).x
        agree(fitted, root, "moment estimate", 10)
        yield values | {write.names.marked(name, "hat"): value for name, value in zip(names, root, strict=True)}
