"""Source for the coefficients of a linear predictor: by least squares, or by Newton's method."""

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import free_indices
from symgen.algebra.matrices import is_column, shape_of
from symgen.algebra.nodes import Observed, holds, varies
from symgen.algebra.plain import plain
from symgen.algebra.predictor import ETA, weight_and_target
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.gathering import Gathering
from symgen.codegen.squares import LeastSquares, factored_terms
from symgen.codegen.stable import stable
from symgen.record.recipe import Regression
from symgen.runtime.errors import listed


def _length(column: sp.Expr) -> sp.Expr | None:
    """Of a vector of covariates. None for a single one."""
    return (
        shape_of(column)[0] if not column.is_commutative else next((index.size for index in free_indices(column)), None)
    )


def _names(columns: list[sp.Expr], body: Body) -> str:
    """Source for the words that name each column of a design."""
    parts = [
        f"*axes.names({str(length)!r}, {body.source(length)})"
        if (length := _length(column))
        else repr(plain(column) if varies(column) else "the intercept")
        for column in columns
    ]
    return parts[0][1:] if len(parts) == 1 and parts[0][0] == "*" else f"[{', '.join(parts)}]"


def _solve(target: str, problem: LeastSquares, refusal: str, body: Body, gathering: Gathering) -> None:
    factored = factored_terms([*problem.design, problem.target], problem.weight)
    places = list(factored.body)
    body.call(
        f"{target} = least_squares",
        gathering.name(factored),
        "rows",
        f"design={[places.index(column) for column in problem.design]}",
        f"target={places.index(problem.target)}",
        f"intercept={problem.intercept}",
        f"names={_names(list(problem.design), body)}",
        f"refusal={refusal!r}",
    )


def write_least_squares(
    parameter: sp.Expr, problem: LeastSquares, refusal: str, body: Body, gathering: Gathering
) -> None:
    _solve("coefficients", problem, refusal, body, gathering)
    picked = (
        f"[{'1' * problem.intercept}:, 0]"
        if is_column(parameter)
        else ("[1:]" if problem.intercept else "") + (".T" if problem.transposed else "")
    )
    body.say(f"{body.names[parameter]} = coefficients{picked}")


def write_regression(stage: Regression, body: Body, gathering: Gathering) -> None:
    columns = dict(sorted(stage.columns.items(), key=lambda pair: varies(pair[1])))
    subject = listed([parameter.name for parameter in stage.columns])
    constants = [column for column in columns.values() if not varies(column)]
    design = [column for column in columns.values() if varies(column)]
    is_quadratic = not holds(derivative(derivative(stage.log_density, ETA), ETA), [ETA])
    if is_quadratic and constants in ([], [1]) and len(set(design)) == len(design):
        weight, target = weight_and_target(stage.log_density, body.signs)
        refusal = (
            f"No estimate of {subject} exists: many values fit equally well, as {{place}}. Drop one of those columns, "
            "or add rows."
        )
        _solve("coefficients", LeastSquares(tuple(design), target, weight, bool(constants)), refusal, body, gathering)
        body.say("coefficients = coefficients[:, 0]")
    else:
        _newton(stage, list(columns.values()), subject, body)
    start = sp.S.Zero
    for parameter, column in columns.items():
        end = start + (_length(column) or 1)
        place = f"{body.source(start)}:{body.source(end)}" if _length(column) else body.source(start)
        body.say(f"{body.names[parameter]} = coefficients{f'[{place}]' * (len(columns) > 1 or not _length(column))}")
        start = end


def _newton(stage: Regression, columns: list[sp.Expr], subject: str, body: Body) -> None:
    eta = Observed("#eta", real=True)
    body.names.bind(eta, body.names.fresh("eta"))
    loglik = stable(stage.log_density, body.signs).xreplace({ETA: eta})
    grad = derivative(loglik, eta)
    others = [column for column in body.columns if holds(loglik, [column])]
    functions = {"row_log_density": [loglik], "row_slope": [grad], "row_derivatives": [grad, derivative(grad, eta)]}
    for name, exprs in functions.items():
        inner = body.nested()
        inner.say("return ", ", ".join(inner.sources(*exprs)))
        body.define(f"{name}({body.names.joined([eta, *others])})", inner)
    parts = [
        body.source(column) if varies(column) else f"np.full(len({body.names[body.columns[0]]}), {body.source(column)})"
        for column in columns
    ]
    design = parts[0] if len(parts) == 1 and _length(columns[0]) else f"np.column_stack([{', '.join(parts)}])"
    body.say(
        "columns = ",
        f"rows.prepared(lambda {body.names.joined(body.columns)}: "
        f"({tuple_of([design, *(body.names[c] for c in others)])}))",
    )
    arguments = ("row_log_density", "row_derivatives", "columns", _names(columns, body), repr(subject), "row_slope")
    body.call("coefficients = regression", *arguments)
    body.uses_rows = True
