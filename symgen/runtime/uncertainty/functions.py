"""Intervals for a function of the parameters, such as a hazard ratio, that is given as text."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy
from scipy import special

from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.ranges import Range
from symgen.runtime.uncertainty.intervals import Uncertainty
from symgen.runtime.uncertainty.likelihood import Likelihood, jacobian_of

OfEntries = Callable[[np.ndarray], Any]
"""Of every entry of the parameters, in the order of the covariance matrix."""

_LONGEST_TEXT, _GRID, _POLE = 1000, 100, 1e5
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_CALLS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "tanh")},
    **{name: getattr(special, name) for name in ("gamma", "erf", "expit", "logit")},
}


def function_of_entries(text: str, places: Mapping[str, int]) -> tuple[OfEntries, set[int]]:
    """With the entries that it names. `places` has each way to write one. The text is read as arithmetic, never run."""
    require(len(text) <= _LONGEST_TEXT, f"A function of the parameters is limited to {_LONGEST_TEXT} characters.")
    names = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    source = re.sub(rf"(?<![\w.])({names})(?![\w(\[])", lambda found: f"_{places[found[0]]}", text).replace("^", "**")
    refusal = SymgenError(
        f"There is no parameter {text}, and it is no function of them that symgen reads. Use "
        f"{listed(list(places)[: min(max(places.values()) + 1, 12)])}, with "
        f"arithmetic and {listed([*_CALLS])}."
    )

    def value(node: ast.AST, point: np.ndarray) -> Any:
        match node:
            case ast.Constant(value=int(number) | float(number)):
                return np.float64(number)
            case ast.Name(id="pi"):
                return np.float64(np.pi)
            case ast.Name(id=name) if re.fullmatch(r"_\d+", name) and name not in re.findall(r"\w+", text):
                return point[int(name[1:])]
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left, point), value(right, point))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(operand, point))
            case ast.Call(ast.Name(id=name), [argument], []) if name in _CALLS:
                return _CALLS[name](value(argument, point))
        raise refusal

    try:
        tree = ast.parse(source.strip(), mode="eval").body
        with np.errstate(all="ignore"):
            value(tree, np.ones(len(places)))
    except (SyntaxError, RecursionError, OverflowError):
        raise refusal from None
    named = {int(node.id[1:]) for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id[1:].isdecimal()}
    return lambda point: value(tree, point), named


@np.errstate(all="ignore")
def function_interval(of: Uncertainty, text: str, places: Mapping[str, int], level: float, method: str) -> Any:
    """By the delta method, or the profile of one more parameter that a constraint ties to the function.

    A function of one entry maps that entry's own interval, whatever its distribution.
    """
    function, named = function_of_entries(text, places)
    require(0 < level < 1, f"The level is {level!r}, and must lie between 0 and 1. For 95%, pass 0.95.")
    point = of.entries.point[of.entries.every]
    require(np.isfinite(estimate := function(point)), f"{text} has no finite value at the estimate. Correct it.")
    if len(named) == 1 and method == "profile" == of.default_method:
        (k,) = named
        ends = of.entry_interval(of.entries.every[k], level)
        return _image(lambda value: function(np.where(np.arange(len(point)) == k, value, point)), text, point[k], *ends)
    errors = np.sqrt((covariance := of.covariance()).diagonal())
    steps = np.where(errors > 0, 1e-4 * errors, 1e-7 * (1 + abs(point)))
    slopes = jacobian_of(function, point, steps)
    used = slopes != 0
    require(used.any(), f"{text} does not change with the parameters at the estimate. Correct it.")
    if method == "wald":
        reach = special.ndtri((1 + level) / 2) * np.sqrt(slopes[used] @ covariance[np.ix_(used, used)] @ slopes[used])
        require(np.isfinite(reach), f"{text} has no Wald interval: an estimate in it has no standard error.")
        return float(estimate - reach), float(estimate + reach)
    require(
        method == "profile" == of.default_method,
        f"{text} has no {method} interval here. Leave out method, for a {of.default_method} interval.",
    )
    extended = _with_function(of.entries.likelihood, text, function, estimate)
    try:
        return Uncertainty(lambda _: extended).interval(level, method, [text])[text]
    except SymgenError:
        raise SymgenError(
            f"The profile of {text} could not be followed to its ends. It may have none, as for a ratio whose "
            "denominator may be zero. Use method='wald', or a function with no pole near the estimate."
        ) from None


def _image(function: Callable[[float], Any], text: str, estimate: float, low: float, high: float) -> tuple[float, ...]:
    """The least and the greatest value between two ends."""
    far = [estimate + side * (abs(estimate) or 1) * np.geomspace(1e-3, 1e100, _GRID) for side in (-1, 1)]
    sides = [np.linspace(estimate, end, _GRID) if np.isfinite(end) else far[k] for k, end in enumerate((low, high))]
    points = np.unique([low, *sides[0], estimate, *sides[1], high])
    values = np.array([function(point) for point in points])
    require(not np.isnan(values[1:-1]).any(), f"{text} has no value on part of its parameter's interval. Correct it.")

    def extreme(side: int) -> float:
        k = int(np.nanargmax(side * values))
        if not 0 < k < len(points) - 1 or not np.isfinite(bounds := points[[k - 1, k + 1]]).all():
            return float(values[k])
        options = {"xatol": 1e-12 * np.ptp(bounds)}
        moved = scipy.optimize.minimize_scalar(
            lambda t: -side * function(points[k] + t), bounds=bounds - points[k], options=options
        )
        best = max(-moved.fun, side * values[k])
        is_pole = best > _POLE * np.median(abs(values[1:-1])) and best > 100 * abs(values[k])
        return side * (np.inf if is_pole else float(best))

    return extreme(-1), extreme(1)


def _with_function(own: Likelihood, name: str, function: OfEntries, estimate: float) -> Likelihood:
    count = len(own.estimates)

    def value(params: Any) -> Any:
        return function(np.concatenate([np.ravel(part) for part in params]))

    def padded(evaluate: Any) -> Any:
        return evaluate and (lambda *params: ((found := evaluate(*params[:count]))[0], [*found[1], 0.0]))

    def ignoring(evaluate: Any) -> Any:
        return evaluate and (lambda *params: evaluate(*params[:count]))

    def local_maxima() -> Any:
        found = own.local_maxima and own.local_maxima()
        return found and [[*params, value(params)] for params in found]

    return replace(
        own,
        estimates={**own.estimates, name: estimate},
        spaces=lambda *params: [*own.spaces(*params[:count])[:count], Range()],
        evaluate=padded(own.evaluate),
        gradient=padded(own.gradient),
        prior=padded(own.prior),
        excess=lambda *params: [*(own.excess(*params[:count]) if own.excess else ()), params[-1] - value(params[:-1])],
        feasibility=ignoring(own.feasibility),
        scored=own.scored and (lambda: ((weights, ignoring(rows)) for weights, rows in own.scored())),  # type: ignore[misc]
        powers=own.powers and [*own.powers, np.inf],
        local_maxima=local_maxima,
        mean_log_density=None,
        second_order=None,
        has_same_classes=ignoring(own.has_same_classes),
    )
