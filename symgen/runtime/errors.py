"""The one error that users see."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Best(NamedTuple):
    """The highest point that a search reached. It is no estimate."""

    params: Mapping[str, Any]
    log_likelihood: float


class SymgenError(ValueError):
    """A refusal. Its message names the cause, the place and the remedy."""

    best: Best | None = None
    """Where the fit searched."""


def listed(names: Sequence[str], last: str = "and") -> str:
    """a, b and c."""
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


class RowError(SymgenError):
    """A refusal of one row of the data. `row` counts from 0."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"In row {self.row} (counting from 0), {self.problem}"


class Breakdown(SymgenError):
    """A numerical routine cannot go on. Its message is a clause, to which the caller adds the place and the remedy."""


def require(holds: object, refusal: str, kind: type[SymgenError] = SymgenError) -> None:
    if not holds:
        raise kind(refusal)


def number(value: float) -> str:
    return f"{value:.15g}"
