"""The lesser maxima that a fit's searches pass over, each completed to all the parameters by the generated code."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from symgen.runtime.errors import SymgenError
from symgen.runtime.solvers.context import SearchContext
from symgen.runtime.solvers.newton import Optimum

Found = tuple[Any, float]
"""What a search returns: a point, and the mean log-density there."""
MOST_LESSER_MAXIMA = 12


@dataclass
class _Survey:
    """One run of a fit. Its first searches are not made, but return what is `replayed`."""

    replayed: Sequence[Found] = ()
    results: list[Found] = field(default_factory=list)
    maxima: list[tuple[int, Found]] = field(default_factory=list)
    """Each with the number of its search."""

    def run(self, solve: Callable[[], Any]) -> Any:
        token, solved = _SURVEY.set(self), None
        try:
            with suppress(SymgenError), SearchContext():
                solved = solve()
        finally:
            _SURVEY.reset(token)
        return solved


_SURVEY: ContextVar[_Survey | None] = ContextVar("survey", default=None)


def surveyed(search: Callable[..., Found]) -> Callable[..., Found]:
    @wraps(search)
    def searched(*arguments: Any, **options: Any) -> Found:
        if (survey := _SURVEY.get()) is None:
            return search(*arguments, **options)
        k = len(survey.results)
        survey.results.append(survey.replayed[k] if k < len(survey.replayed) else search(*arguments, **options))
        return survey.results[-1]

    return searched


def note_maxima(optima: Iterable[Optimum]) -> None:
    """Where the starts of a search ended, if no proof makes its maximum unique."""
    if survey := _SURVEY.get():
        survey.maxima += [(len(survey.results), (p.point, p.loglik)) for p in optima if math.isfinite(p.loglik)]


def local_maxima(solve: Callable[[], tuple[Sequence[Any], Any]]) -> list[Sequence[Any]] | None:
    """The parameters at each, for a fit that `solve` makes again. None if its maximum is known to be the only one."""
    (first := _Survey()).run(solve)
    if not first.maxima:
        return None
    done = [(k, found) for k, found in first.maxima if k < len(first.results)]
    done.sort(key=lambda pair: first.results[pair[0]][1] - pair[1][1])
    runs = (_Survey([*first.results[:k], found]).run(solve) for k, found in done[:MOST_LESSER_MAXIMA])
    return [solved[0] for solved in runs if solved]
