"""What a fit tells the searches inside generated code, and what it hears back from them."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from symgen.runtime.errors import Best, RowError, SymgenError
from symgen.runtime.stored import stored


@stored
class StartCount(NamedTuple):
    """How many of a search's starts reached its maximum, and how many it tried."""

    reached: int
    tried: int


class SearchContext:
    """A search inside it that fails returns its best point, so that the generated code completes the other
    parameters. The outermost context then raises the refusal, with `best`.

    `start` has first values by name. With `warm`, a search that converges from them tries no others, and none
    goes on to confirm its best.
    """

    count: StartCount | None = None
    """Of the search whose starts agreed least."""
    refusal: SymgenError | None = None
    best: Best | None = None

    def __init__(
        self, start: Mapping[str, Any] | None = None, warm: bool = False, reworded: Callable[[str], str] = str
    ) -> None:
        self.start, self.warm, self._reworded = start or {}, warm, reworded

    def __enter__(self) -> "SearchContext":
        self._token = _CURRENT.set(self)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        _CURRENT.reset(self._token)
        if self.count:
            report(self.count)
        if isinstance(error, RowError) or not isinstance(cause := error or self.refusal, SymgenError):
            return
        refusal = SymgenError(self._reworded(str(self.refusal or cause)))
        refusal.best = self.best
        if error is not None or _CURRENT.get() is None:
            raise refusal from None
        report(refusal=refusal)


_CURRENT: ContextVar[SearchContext | None] = ContextVar("search", default=None)


def current_context() -> SearchContext:
    return _CURRENT.get() or SearchContext()


def nested_context(
    converted: Callable[[str, Any], Any] = lambda name, value: value, reworded: Callable[[str], str] = str
) -> SearchContext:
    """For a part of a fit, or the fit in other units: with each first value converted, and refusals reworded."""
    outer = current_context()
    return SearchContext({name: converted(name, value) for name, value in outer.start.items()}, outer.warm, reworded)


def part_context(k: int, label: str) -> SearchContext:
    """For one class or group, which has entry k of each first value."""
    return nested_context(lambda name, value: value[k], lambda words: f"For {label}: {words}")


def report(count: StartCount | None = None, refusal: SymgenError | None = None) -> None:
    """A search's outcome. With no context to hear of it, a refusal is raised at once."""
    if (context := _CURRENT.get()) is not None:
        context.refusal = context.refusal or refusal
        context.count = min(filter(None, (context.count, count)), default=None)
    elif refusal:
        raise refusal
