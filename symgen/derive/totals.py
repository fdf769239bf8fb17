"""Known constants that each row shows, as a document shows its length, and that a call may therefore leave out."""

from collections.abc import Callable
from functools import cache, partial, update_wrapper
from typing import Any, TypeVar

from symgen.model.family import Family
from symgen.model.reading import variables_in
from symgen.runtime.names import by_declared_name, name_of

Compiled = TypeVar("Compiled")
_FROM_ROWS = ("fit", "fit_many", "statistics", "posterior", "log_density", "log_likelihood", "gradient")


def with_optional_totals(estimator: Compiled, family: Family, compiled: Callable[[Family], Any]) -> Compiled:
    """A call without them goes to the family that has each row's own in their place, derived when first needed."""
    observed = {name_of(key) for key in family.data}
    for constraint in family.constraints:
        for total, constant in (constraint.args, constraint.args[::-1]):
            is_open = constant.is_Symbol and constant in family.known and constant.name not in family.values
            if is_open and observed & variables_in(total).keys() and not total.has(constant):
                other = cache(partial(_by_row, family, constraint, {constant: total}, compiled))
                for name in (name for name in _FROM_ROWS if hasattr(estimator, name)):
                    method = getattr(estimator, name)
                    setattr(estimator, name, update_wrapper(partial(_either, method, constant.name, other), method))
    return estimator


def _by_row(family: Family, tie: Any, totals: dict[Any, Any], compiled: Callable[[Family], Any]) -> Any:
    def put(role: Any) -> dict[Any, Any]:
        return {key: space.map(lambda end: end.xreplace(totals)) for key, space in role.items() if key not in totals}

    return compiled(
        Family(
            **{"log_density" if family.density is None else "density": family.expression.xreplace(totals)},
            **{role: put(getattr(family, role)) for role in ("data", "params", "given", "known")},
            constraints=[own.xreplace(totals) for own in family.constraints if own != tie],
            normalised=False,
            name=family.name,
            values=family.values,
        )
    )


def _either(method: Any, constant: str, other: Callable[[], Any], data: Any, /, *more: Any, **named: Any) -> Any:
    source = getattr(data, "estimator", None)  # Statistics know which of the two made them.
    is_stated = source is not None and constant in source.kernels.known
    is_stated = is_stated or constant in by_declared_name((), named, named.get("values"))
    return (method if is_stated else getattr(other(), method.__name__))(data, *more, **named)
