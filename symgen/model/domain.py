"""Where a link's formula is defined: a condition on parameters and covariates together, which no space can state."""

from collections.abc import Iterator, Sequence

import sympy as sp

from symgen.algebra.indexed import Switch, free_indices, looked_up
from symgen.algebra.nodes import holds, varies
from symgen.algebra.signs import Signs


def domain_of(
    log_density: sp.Expr, data: Sequence[sp.Expr], parameters: Sequence[sp.Expr], signs: Signs
) -> tuple[sp.Expr, ...]:
    """What must not be negative in any row, such as 1 - exp(w'x) in a log-binomial regression."""
    found = dict.fromkeys(_restricted_arguments(looked_up(log_density), data))
    return tuple(
        margin
        for margin in found
        if varies(margin) and holds(margin, parameters) and not (holds(margin, data) or free_indices(margin))
        if signs.of(margin) != 1
    )


def _restricted_arguments(expr: sp.Expr, data: Sequence[sp.Expr]) -> Iterator[sp.Expr]:
    """A case that the data select must be defined in every row. One that a covariate selects need not be."""
    if isinstance(expr, sp.log | sp.loggamma | sp.gamma) or (expr.is_Pow and not expr.exp.is_integer):
        yield expr.args[0]
    if isinstance(expr, sp.Piecewise):
        tests, parts = [test for _, test in expr.args[:-1]], [piece for piece, _ in expr.args]
    else:
        tests, parts = [factor for factor in expr.args if expr.is_Mul and isinstance(factor, Switch)], list(expr.args)
    if all(holds(test, data) for test in tests):
        for part in (part for part in parts if isinstance(part, sp.Expr)):
            yield from _restricted_arguments(part, data)
