"""A sheet whose steps are written by hand, for an argument that has no family."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from symgen.derive.derivation import Derivation
from symgen.record.sheet import Plot, Sheet, Table, Vocabulary
from symgen.record.steps import Detail, Line, Prose, Step
from symgen.runtime.errors import SymgenError
from symgen.runtime.names import name_of

Block = Step | Table | Plot


def handwritten(
    title: str, sections: Mapping[str, Sequence[Block] | Block], *, observed: Iterable[Any] = ()
) -> "Handwritten":
    """A sheet from steps, tables and plots under their headings. symgen typesets it, and does not check it.

    `observed` names the variables that lead a difference, as y does in (y - m).
    """
    if not isinstance(sections, Mapping) or not sections:
        raise SymgenError("handwritten takes a title, and steps by heading: {'Proof': [step(...), step(...)]}.")
    steps: list[Block] = []
    for heading, own in sections.items():
        for entry in own if isinstance(own, list | tuple) else [own]:
            if not isinstance(entry, Block):
                raise SymgenError(
                    f"The section {heading!r} holds a {type(entry).__name__}. Wrap it in symgen.writing.step(...)."
                )
            steps.append(replace(entry, section=str(heading)))
    return Handwritten(str(title), tuple(steps), frozenset(map(name_of, observed)))


def step(words: str | Prose, *lines: Line, boxed: bool = False) -> Step:
    """Some words, plain or from `say`, and then the lines that they lead to."""
    if not isinstance(words, str | tuple) or not all(isinstance(entry, Line) for entry in lines):
        raise SymgenError("A step is words and then lines, as in step(say('Since {},', x), line(a, '=', b)).")
    return Step(
        "", "handwritten", (words,) if isinstance(words, str) else words, lines, boxed=boxed, detail=Detail.BRIEF
    )


class Handwritten(Derivation):
    def __init__(self, title: str, blocks: tuple[Block, ...], observed: frozenset[str]) -> None:
        self.family, self.title, self.options = None, title, {}
        self.steps = tuple(block for block in blocks if isinstance(block, Step))
        self._written, self._observed = blocks, observed

    def sheet(self, options: Mapping[str, Any]) -> tuple[Sheet, dict[str, Any]]:
        options = self.options | dict(options)
        if options.pop("data", None) is not None:
            raise SymgenError(f"The sheet '{self.title}' takes no data. Leave out data=.")
        return Sheet(self.title, Vocabulary("n", self._observed), self._written), options

    def compile(self) -> NoReturn:
        raise SymgenError(f"The sheet '{self.title}' is written by hand, so it has no estimator. Name a Family.")
