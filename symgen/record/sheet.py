"""What a sheet says, apart from how it looks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from unicodedata import normalize

import sympy as sp

from symgen.record.steps import Prose, Step, say
from symgen.runtime.errors import SymgenError, listed

VertexKind = Literal["observed", "latent", "constant", "earlier"]
HYPOTHESES = "The hypotheses"
"""With the first section, it states the problem."""


class Heading(str):
    """A section's name with symbols in it, which follow the sheet's notation."""

    prose: Prose


def heading(text: str, *symbols: sp.Basic | Prose) -> Heading:
    prose = say(text, *symbols)
    found = Heading("".join(map(str, prose)))
    found.prose = prose
    return found


class Belonging(NamedTuple):
    """A symbol that the engine brought in, shown as a letter with the symbol named `of` as its first subscript."""

    letter: str
    of: str | None
    primes: int = 0


@dataclass(frozen=True)
class Decoration:
    """A symbol that the engine brought in, shown as a marked form of the symbol named `of`."""

    of: str
    mark: Literal["hat", "hat0", "bar", "differential", "old", "new"]
    """The second marks an estimate under the null hypothesis, and the last two an iteration and the next."""


@dataclass(frozen=True)
class Vocabulary:
    """What the names in a derivation stand for."""

    size: str
    """The name of the sample size."""
    observed: frozenset[str] = frozenset()
    """Data and covariates, which lead a difference and a product: (x_i - mu), x_i log p."""
    decorations: Mapping[str, Decoration] = field(default_factory=dict)
    belongings: Mapping[str, Belonging] = field(default_factory=dict)
    iteration: str = "t"


@dataclass(frozen=True)
class Table:
    section: str
    header: tuple[Prose, ...]
    rows: tuple[tuple[Prose, ...], ...]


@dataclass(frozen=True)
class Series:
    kind: Literal["bars", "line", "points", "rings", "area", "threshold"]
    """An area is shaded from `floor` up. A threshold is an upright dashed line at each x."""
    label: str
    x: Sequence[float]
    """For bars, their centres, evenly spaced."""
    y: Sequence[float]
    colour: int | None = None
    """Series with the same number have the same colour. -1 is neutral."""
    floor: Sequence[float] | float = 0
    thickness: float = 1.5
    width: float | None = None
    """Of bars that stand beside those of other series."""


@dataclass(frozen=True)
class Field:
    """Values on a grid, a row for each y: the region where they are positive is tinted, or just outlined."""

    x: Sequence[float]
    y: Sequence[float]
    values: Sequence[Sequence[float]]
    colour: int
    filled: bool


@dataclass(frozen=True)
class Plot:
    section: str
    caption: Prose
    x_label: str
    y_label: str
    series: tuple[Series, ...]
    ticks: tuple[str, ...] = ()
    """Labels for the positions 0, 1, ..., where the x axis holds categories."""
    fields: tuple[Field, ...] = ()
    images: Sequence[Sequence[float]] = ()
    """In place of series: a picture for each vector, square if its length is a square, and otherwise a strip."""


class Vertex(NamedTuple):
    kind: VertexKind
    label: sp.Basic
    plate: sp.Basic | None
    """The size of the plate that it is on."""


class Arrow(NamedTuple):
    """Between two vertices, by their places in the diagram's list."""

    tail: int
    head: int
    selects: bool
    """Whether the tail is a label, which only picks a copy of another parent."""


@dataclass(frozen=True)
class Diagram(Step):
    """A directed graphical model with plates. An output without pictures has the step's words instead."""

    vertices: tuple[Vertex, ...] = ()
    arrows: tuple[Arrow, ...] = ()
    caption: Prose = ()


@dataclass(frozen=True)
class Sheet:
    """Blocks in reading order. A heading starts wherever `section` changes."""

    title: str
    vocabulary: Vocabulary
    blocks: tuple[Step | Table | Plot, ...]


def in_sections(blocks: Sequence[Step | Table | Plot], titles: str | Sequence[str]) -> tuple[Step | Table | Plot, ...]:
    """All of them where no title is given. Case, accents and dashes do not count."""

    def key(title: object) -> str:
        return "".join(filter(str.isalnum, normalize("NFKD", str(title).casefold())))

    found = {key(block.section): str(block.section) for block in blocks if block.section}
    wanted = {key(title): title for title in ([titles] if isinstance(titles, str) else titles)}
    for title in (wanted[own] for own in wanted if own not in found):
        raise SymgenError(f"The sheet has no section {title!r}. It has {listed([*map(repr, found.values())])}.")
    return tuple(block for block in blocks if not wanted or key(block.section) in wanted)
