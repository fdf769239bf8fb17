"""Exercises with room to work, and their solutions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import sympy as sp

from symgen.record.question import Question
from symgen.record.sheet import HYPOTHESES, Heading, Plot, Sheet, Table, heading
from symgen.record.steps import Detail, Line, Prose, Step, in_short, line, listing, say
from symgen.record.written import Named
from symgen.runtime.errors import SymgenError
from symgen.teach.environments import Environment, environment_of, is_finite
from symgen.teach.equivalence import FORM_QUESTIONS
from symgen.teach.glossary import indices_of, name_in
from symgen.teach.marker import Marker
from symgen.teach.roster import Student, Value, file_stems
from symgen.teach.samples import Samples
from symgen.verify.evaluate import value_of

MAX_VARIANTS = 200
ROWS = 6
SLIPS = ("n_minus_one", "lost_n", "reciprocal", "sign", "wrong_power")
"""Those that a numerical answer is searched for. More would match by chance."""
Block = Step | Table | Plot


@dataclass(frozen=True)
class Handout:
    """What a worksheet is asked to have."""

    questions: Sequence[str] = ()
    variants: int = 0
    seed: int = 0
    room: float = 0
    students: Sequence[Student] = ()
    """Each has a variant of their own."""


@dataclass(frozen=True)
class Pages:
    exercises: Sequence[Sheet]
    """One for each variant, or one for all where there are no numbers."""
    solutions: Sheet
    numerical: Sequence[str] = ()
    """The questions that are asked again with numbers, after the rest."""
    values: Sequence[Mapping[str, Value]] = field(default_factory=list)
    """For each of those, by the student's id."""


def usual_questions(names: Sequence[str]) -> list[str]:
    """Without those that say the same as another."""
    kinds = {name.partition(":")[0] for name in names}
    skipped = {"prior", "hessian", "equation", "estimator_mean", "half_width", "log_evidence", "log_posterior"}
    skipped |= {"gradient" if "lagrangian" in kinds else "stationarity"}
    skipped |= {"estimator_mse"}
    if "likelihood" in kinds:
        skipped |= {*FORM_QUESTIONS}
    if "information" in kinds:
        skipped |= {"likelihood", "gradient", "lagrangian", "stationarity", "multiplier", "sample_information"}
    # The gradient is asked for in parts, and any other result as a whole if it can be.
    parts = [name for name in names if ":" in name and "," not in name]
    wholes = [name for name in names if ":" not in name and name != "gradient"]
    chosen = {*wholes, *(name for name in parts if name.partition(":")[0] not in wholes)}
    return [name for name in names if name in chosen and name.partition(":")[0] not in skipped]


def worksheet_paths(path: Path, variants: int, students: Sequence[Student]) -> list[Path]:
    """Of the exercises, and last of the solutions."""
    endings = [f"-{number}" for number in range(1, variants + 1)] if variants > 1 else [""]
    endings = [f"-{stem}" for stem in file_stems((own.id for own in students), ["solutions"])] or endings
    return [path.with_stem(path.stem + ending) for ending in (*endings, "-solutions")]


class Worksheet:
    def __init__(self, sheet: Sheet, markers: Sequence[Marker], handout: Handout, prior: Question | None) -> None:
        variants, seed, room, self._students = handout.variants, handout.seed, handout.room, handout.students
        if not 0 <= variants <= MAX_VARIANTS or not 0 <= room <= 20 or seed < 0:
            raise SymgenError(
                f"Ask for 0 to {MAX_VARIANTS} variants, 0 to 20 cm of room, and a seed that is not negative."
            )
        self._sheet, self._markers, self._room = sheet, markers, room
        is_asked = prior and any(marker.question.name == prior.name for marker in markers)
        self._prior = None if is_asked else prior
        self._model = list(
            takewhile(lambda block: block.section in (sheet.blocks[0].section, HYPOTHESES), sheet.blocks)
        )
        self._numerical = _numerical(markers)
        seeds = [own.seed(seed) for own in self._students] or [seed * MAX_VARIANTS + k + 1 for k in range(variants)]
        self._variants = [*map(self._envs, seeds)] if self._numerical and variants else []

    def pages(self, questions: Sequence[str]) -> Pages:
        """`questions` are the markers' names."""
        numerical = self._numerical if self._variants else []
        names = [questions[self._markers.index(marker)] for marker in numerical]
        values = [self._values(place) for place in range(len(numerical))] if self._students else []
        return Pages(self._exercises(), self._solutions(), names, values)

    def _values(self, place: int) -> dict[str, Value]:
        key, values = self._numerical[place].key, {}
        slips = key.slips(SLIPS)
        for student, envs in zip(self._students, self._variants, strict=True):
            right = _entries(key.right(envs[place]))
            found = {code: _entries(slip(envs[place])) for code, slip in slips.items()}
            values[student.id] = Value(right, {c: own for c, own in found.items() if len(own) == len(right)})
        return values

    def _exercises(self) -> list[Sheet]:
        """One for each variant."""
        blocks = [*self._model, *self._notation()]
        for number, marker in enumerate(self._markers, 1):
            words = say("({}) Find {}.", str(number), marker.question.prompt)
            blocks.append(in_short(Step("Exercises", "exercise", words, detail=Detail.BRIEF, room=self._room)))
        tasks = [
            Step("With numbers", "exercise", self._task(number, marker), detail=Detail.BRIEF, room=self._room / 2)
            for number, marker in enumerate(self._numerical, len(self._markers) + 1)
        ]
        sheets = []
        for number, envs in enumerate(self._variants, 1):
            title = f", variant {number}" if len(self._variants) > 1 and not self._students else ""
            sheets.append(self._titled(f"exercises{title}", [*blocks, *self._data("With numbers", envs), *tasks]))
        return sheets or [self._titled("exercises", blocks)]

    def _task(self, number: int, marker: Marker) -> Prose:
        value = marker.key.right(marker.key.envs[0])
        order = ("", " List the entries in order.", " List the entries row by row.")[min(np.ndim(value), 2)]
        order = " Give both ends." if _is_interval(marker.question) else order
        if marker.question.up_to_constants or marker.question.up_to_factor:
            order += " Keep all constants."
        words = "({}) Work out ({}) for these numbers, to three significant figures.{}"
        return say(words, str(number), str(self._markers.index(marker) + 1), order)

    def _solutions(self) -> Sheet:
        blocks = [*self._model, *self._notation()]
        for number, marker in enumerate(self._markers, 1):
            words = say("({}) For {}{}:", str(number), marker.question.prompt, _route(marker))
            result = _answer(marker.question)
            blocks.append(in_short(Step("Answers", "answer", words, (result,), boxed=True, detail=Detail.BRIEF)))
        if self._students and self._variants:
            blocks.append(self._class_results())
        for number, envs in enumerate([] if self._students else self._variants, 1):
            section = "With numbers" + (f", variant {number}" if len(self._variants) > 1 else "")
            results = tuple(map(_result, self._numerical, envs))
            blocks += self._data(section, envs)
            blocks.append(Step(section, "answer", ("This gives",), results, boxed=True, detail=Detail.BRIEF))
        return self._titled("solutions", [*blocks, *map(as_working, self._sheet.blocks[len(self._model) :])])

    def _class_results(self) -> Table:
        first = len(self._markers) + 1
        header = [(f"({number}) ", _name(own)) for number, own in enumerate(self._numerical, first)]
        rows = [
            ((str(student),), *((result.terms[-1] or sp.S.Zero,) for result in map(_result, self._numerical, envs)))
            for student, envs in zip(self._students, self._variants, strict=True)
        ]
        return Table("With each student's numbers", (("Student",), *header), tuple(rows))

    def _titled(self, kind: str, blocks: Sequence[Block]) -> Sheet:
        return replace(self._sheet, title=f"{self._sheet.title}, {kind}", blocks=tuple(blocks))

    def _notation(self) -> Iterator[Step]:
        """The prior, and the names that the answers use."""
        section, definitions = self._model[0].section, {}
        if self._prior:
            yield in_short(Step(section, "prior", ("The prior is",), (_answer(self._prior),), detail=Detail.BRIEF))
        named = [node.args for marker in self._markers for node in sorted(marker.question.answer.atoms(Named), key=str)]
        for short, meaning in (*named, *(count.terms for count in self._markers[0].glossary.write.counts.values())):
            if isinstance(short, sp.Symbol | sp.Indexed) and meaning is not None:
                is_number = not meaning.free_symbols
                shown = ("approx", _written(value_of(meaning, {}), 3)) if is_number else ("=", meaning)
                note = "the standard normal quantile for the interval" if meaning.has(sp.erfinv) else ()
                definitions[name_in(short), len(indices_of(short))] = line(short, *shown, note=note)
        if definitions:
            yield in_short(Step(section, "names", ("Write",), tuple(definitions.values()), detail=Detail.BRIEF))

    def _envs(self, seed: int) -> list[Environment]:
        """The same sample under each numerical question."""
        samples = Samples(self._numerical[0].glossary.model, seed)
        has_labels = any(column.space.categorical for column in samples.points.model.columns)
        for attempt in range(200):
            if sample := samples.draw(ROWS + 2 * has_labels + attempt // 10, 1, size_of_all=2 + has_labels):
                envs = [environment_of(marker.glossary, samples, sample) for marker in self._numerical]
                if all(envs):
                    return [env for env in envs if env]
        raise SymgenError("No small sample gives these results a value. Ask for no variants, or for other questions.")

    def _data(self, section: str, envs: Sequence[Environment]) -> Iterator[Block]:
        env, glossary = envs[0], envs[0].glossary
        write, used = glossary.write, set[str]().union(*(marker.key.needs for marker in self._numerical))
        columns = [v for v in glossary.model.columns if v.name in used and v.name not in glossary.single]
        facts = [line(write.n, "=", env.count)] if columns or glossary.size in used else []
        facts += [
            line(write.whole(variable.symbol), "=", _written(env.values[variable.name], 6))
            for variable in glossary.model.variables
            if variable.name in used and variable not in columns or variable in glossary.model.sizes
        ]
        words = say("Take {}{}", listing(facts), ", and this sample:" if columns else ".")
        yield Step(section, "data", words, detail=Detail.BRIEF)
        if columns:
            header: list[Prose] = [(write.i,), *((sp.Integer(k + 1),) for k in range(env.count))]
            rows = [
                (
                    (sp.IndexedBase(column.name)[write.i, *(k + 1 for k in place)],),
                    *((_written(row[place] if place else row, 6),) for row in env.values[column.name]),
                )
                for column in columns
                for place in np.ndindex(env.values[column.name].shape[1:])
            ]
            yield Table(section, tuple(header), tuple(rows))


def as_working(block: Block) -> Block:
    own = block.section
    return replace(block, section=heading("Working: {}", own.prose if isinstance(own, Heading) else (own,)))


def _route(marker: Marker) -> str:
    """To a result that is one step beyond the sheet's working."""
    kind, question = marker.glossary.kind, marker.question
    if kind == "estimate" and not (marker.is_equation or question.name.is_Atom or question.name.is_Indexed):
        return "" if isinstance(question.name, sp.Tuple) or question.name.is_Matrix else ", by invariance"
    routes = {"hessian": ", differentiating the gradient again", "log_likelihood": ", adding up over the sample"}
    return routes.get(kind, "")


def _numerical(markers: Sequence[Marker]) -> list[Marker]:
    """The statistics, if there are any, and otherwise every formula. A search is no exercise for a calculator."""
    formulas = [marker for marker in markers if not marker.is_equation and not marker.question.fit]
    known = [marker for marker in formulas if not marker.key.needs & marker.glossary.hats.keys()]
    has_data = any(marker.key.is_statistic for marker in known)
    chosen = [m for m in known if m.key.is_statistic or m.glossary.size in m.key.needs] if has_data else formulas
    return [marker for marker in chosen if marker.glossary.write is chosen[0].glossary.write]


def _is_interval(question: Question) -> bool:
    return isinstance(question.answer, sp.Tuple) and not isinstance(question.name, sp.Tuple)


def _answer(question: Question) -> Line:
    if isinstance(question.answer, sp.Eq):
        return line(question.answer.lhs, "=", question.answer.rhs)
    return line(question.name, "in" if _is_interval(question) else "=", question.answer)


def _result(marker: Marker, env: Environment) -> Line:
    name, value = marker.question.name, marker.key.right(env)
    if _is_interval(marker.question) and value.ndim == 1:
        return line(name, "in", sp.Tuple(*(_written(end, 3) for end in value)))
    return line(_name(marker), "approx", _written(value, 3))


def _name(marker: Marker) -> sp.Basic:
    name = marker.question.name
    return name.base.label if isinstance(name, sp.Indexed) else name


def _entries(value: Any) -> list[float]:
    """What is left of a zero after rounding is zero."""
    if value is None or not is_finite(value) or any(entry.imag for entry in np.ravel(value)):
        return []
    return [0.0 if abs(entry) < 1e-40 else float(entry.real) for entry in np.ravel(value)]


def _written(value: Any, digits: int) -> sp.Basic:
    if np.ndim(value):
        rows = np.reshape(value, (len(value), -1))
        return sp.ImmutableMatrix([[_written(entry, digits) for entry in row] for row in rows])
    rounded = float(f"{float(value):.{digits}g}")
    return sp.Integer(int(rounded)) if rounded % 1 == 0 and abs(rounded) < 1e9 else sp.Float(rounded)
