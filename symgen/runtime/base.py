"""What every verb's estimator and fit have in common."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Generic, TypeVar

from symgen.runtime.names import ByName

Generated = TypeVar("Generated")


class EstimatorBase(Generic[Generated]):
    """Generated kernels, with the reading, the checks and the loops around them."""

    METHODS: tuple[str, ...] = ()
    """The functions of an exported module."""

    def __init__(self, kernels: Generated) -> None:
        self.kernels = kernels

    def __reduce__(self) -> Any:
        return "estimator"  # Its name in an exported module.

    def __repr__(self) -> str:
        return f"<{self._subject} for {self.kernels.title}>"  # type: ignore[attr-defined]

    @property
    def _subject(self) -> str:
        return "Estimator"

    def _progress(self) -> AbstractContextManager[Callable[[float], None]]:
        """A long loop tells it the objective after each step."""
        return nullcontext(lambda objective: None)


class FitBase:
    """What `fit` returns for any verb. It prints as a heading and then paragraphs, the first a table of estimates."""

    estimator: Any
    params: ByName[Any]
    n: float

    @property
    def heading(self) -> str:
        return f"{self.estimator.kernels.title}, n = {self.n:.10g}"

    def _paragraphs(self) -> list[list[str]]:
        rows = [(name, f"{value:.10g}") for name, value in self.params.items()]
        return [in_columns([("parameter", "estimate"), *rows])]

    def __repr__(self) -> str:
        return "\n\n".join("\n".join(lines) for lines in ([self.heading], *self._paragraphs()) if lines)


def in_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a printed table."""
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    return ["".join(map(str.ljust, row, widths)).rstrip() for row in rows]
