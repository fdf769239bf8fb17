"""What every verb returns. Sheets and marking are imported when they are used, as a fit needs neither."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sympy as sp

from symgen.files import together
from symgen.model.family import Family
from symgen.record.definitions import with_definitions
from symgen.record.question import Question
from symgen.record.sheet import Plot, Sheet, Table, in_sections
from symgen.record.steps import Step, in_short
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.names import by_declared_name, declared_name, name_of

if TYPE_CHECKING:
    from symgen.teach.examiner import Examiner
    from symgen.teach.roster import ClassKey, Roster, Value
    from symgen.teach.verdict import Verdict
    from symgen.teach.working import Working
    from symgen.teach.worksheet import Handout, Pages

Names = Mapping[Any, str] | None


def require_family(family: object, verb: str) -> None:
    if not isinstance(family, Family):
        raise SymgenError(
            f"{verb} takes a Family, not {type(family).__name__}. Declare one with sg.Family(density, ...)."
        )


class Derivation:
    """A record of steps, which prints and saves as a sheet."""

    _FIT_OPTIONS: tuple[str, ...] = ("weights", "categories", "start")
    """The keywords of `fit` that a sheet with data passes on."""
    hyperparameters: Sequence[str] = ()

    def __init__(self, write: Any, subject: str, steps: tuple[Step, ...]) -> None:
        self._write = write
        self.family = write.family
        self.title = f"{self.family.name}: {subject}" if self.family.name else subject[:1].upper() + subject[1:]
        self.steps = steps
        self._examiners: dict[tuple[tuple[str, str], ...], Examiner] = {}
        self.options: dict[str, Any] = {}
        """Sheet options that every output of this derivation starts from, such as its remarks or data."""

    def save(self, path: str | PathLike[str], **options: Any) -> Path:
        """Write the sheet as .pdf, .html, .tex or .md. With `data=`, it ends with the fit and a figure."""
        from symgen import sheets

        sheet, options = self.sheet(options)
        return sheets.save(sheet, path, **options)

    def compile(self) -> Any:
        raise SymgenError(f"{self.title!r} has no estimator to compile or fit. Save its sheet, or check answers.")

    def latex(self, **options: Any) -> str:
        from symgen import sheets

        sheet, options = self.sheet(options)
        return sheets.latex(sheet, **options)

    def html(self, **options: Any) -> str:
        from symgen import sheets

        sheet, options = self.sheet(options)
        return sheets.html(sheet, **options)

    def markdown(self, **options: Any) -> str:
        from symgen import sheets

        sheet, options = self.sheet(options)
        return sheets.markdown(sheet, **options)

    def text(self, **options: Any) -> str:
        from symgen import sheets

        sheet, options = self.sheet(options)
        return sheets.text(sheet, **options)

    def __repr__(self) -> str:
        return self.text()

    def _repr_markdown_(self) -> str:
        return self.markdown()

    @property
    def questions(self) -> list[str]:
        """The names of the results."""
        return list(self._answer_key())

    @property
    def exercises(self) -> list[str]:
        """The questions that a worksheet asks, unless it is given others."""
        from symgen.teach.worksheet import usual_questions

        return usual_questions(self.questions)

    @property
    def formula(self) -> str:
        """The verb and what it was given, as text. A worksheet's key stores it."""
        verb, declared = type(self).__module__.split(".")[2:3], getattr(self.family, "expression", self.title)
        return ", ".join([*verb, str(declared), *self.hyperparameters])

    def exercise_sheets(self, options: Mapping[str, Any]) -> tuple[Sheet, Sheet]:
        """The exercises, without numbers to work out, and their solutions."""
        from symgen.teach.worksheet import Handout

        pages_of = self._exercises(Handout(self.exercises), options.get("names"))
        pages = pages_of(self.sheet({**options, "data": None})[0])
        return pages.exercises[0], pages.solutions

    def wording(self, question: str, *, names: Names = None) -> str:
        """What a question asks for, as plain text."""
        return self._examiner(names).marker(question).wording

    def check(self, question: str, answer: str, *, all_constants: bool = False, names: Names = None) -> Verdict:
        """Judge a typed answer. `names` gives the class's notation, as on a sheet."""
        if not isinstance(answer, str | int | float):
            raise SymgenError(f"An answer is text, not {type(answer).__name__}. For a function, use check_function.")
        return self._verdict(question, str(answer), all_constants, names)

    def _verdict(self, question: str, answer: str, all_constants: bool, names: Names) -> Verdict:
        from symgen.teach.answers import check_answer

        return check_answer(self._examiner(names), question, answer, all_constants)

    def check_steps(self, lines: str | Sequence[str], question: str | None = None, *, names: Names = None) -> Working:
        """Judge each line of a student's working. Lines that name no result are taken to be about `question`."""
        from symgen.teach.working import check_working

        return check_working(self._examiner(names), lines, question)

    def check_function(self, question: str, function: Callable[..., Any], *, all_constants: bool = False) -> Verdict:
        """Judge a student's Python function of the data and the parameters."""
        from symgen.teach.functions import check_function

        return check_function(self._examiner(None).marker(question), function, all_constants)

    def check_number(self, question: str, answer: str, right: Value) -> Verdict:
        """Judge the answer to a numerical exercise, against its value in a key."""
        from symgen.teach.numerical import check_number

        return check_number(self._examiner(None).marker(question), answer, right)

    def worksheet(
        self,
        path: str | PathLike[str],
        questions: Sequence[str] = (),
        *,
        variants: int = 1,
        seed: int = 0,
        room: float = 3.5,
        roster: Roster | None = None,
        **options: Any,
    ) -> list[Path]:
        """Write the exercises, a file for each variant or student, then their solutions, and for a roster its key."""
        from symgen import sheets
        from symgen.teach.roster import require_same_numbers, students_of
        from symgen.teach.worksheet import Handout, worksheet_paths

        students = [] if roster is None else students_of(roster)
        require(not students or variants <= 1, "A roster gives each student a variant. Leave out variants.")
        handout = Handout([*questions] or self.exercises, variants, seed, room, students)
        pages_of = self._exercises(handout, options.get("names"))
        # Questions bring in names, so the sheet is made after them.
        sheet, options = self.sheet(options)
        pages = pages_of(replace(sheet, title=options.pop("title", None) or sheet.title))
        paths = worksheet_paths(target := Path(path).expanduser(), len(pages.exercises), students)
        key = target.with_name(f"{target.stem}-key.json")
        require_same_numbers(students, key)
        with together() as contents:
            for own, page, student in zip(paths[:-1], cycle(pages.exercises), cycle(students or [""])):
                subtitle = " · ".join(filter(None, [options.get("subtitle"), str(student)])) or None
                sheets.save(page, own, **options | {"subtitle": subtitle})
            sheets.save(pages.solutions, paths[-1], **options)
            if students:
                paths.append(key)
                contents[paths[-1]] = self._key(handout, pages, options).encoded()
        return paths

    def _key(self, handout: Handout, pages: Pages, options: Mapping[str, Any]) -> ClassKey:
        from symgen.sheets.options import read_options
        from symgen.teach.roster import ClassKey

        asked = {str(number): name for number, name in enumerate([*handout.questions, *pages.numerical], 1)}
        values = dict(zip([*asked][len(handout.questions) :], pages.values, strict=True))
        names = read_options(options).display_names(pages.solutions.vocabulary.size)
        return ClassKey(self.formula, names, asked, handout.students, values)

    def sheet(self, options: Mapping[str, Any]) -> tuple[Sheet, dict[str, Any]]:
        """The sheet, and those of the options that are about its looks."""
        from symgen.derive.summary import Summary, from_summary
        from symgen.derive.tables import with_axis_names
        from symgen.sheets.options import merged, read_options

        options = merged(self.options, options)
        is_summary = isinstance(options.get("data"), Summary)
        whole = from_summary(self._blocks, self.family, options) if is_summary else self._blocks(options)
        blocks = with_definitions(in_sections(whole, options.pop("sections", ())))
        names = by_declared_name(self.family.params | self.family.known, self.family.names, options.get("names"))
        chosen = read_options({"names": names}).display_names("")
        blocks = tuple(with_axis_names(b, self.family.names, chosen) if isinstance(b, Plot) else b for b in blocks)
        return Sheet(self.title, self._write.names.vocabulary, blocks), options | {"names": names}

    def _exercises(self, handout: Handout, names: Names) -> Callable[[Sheet], Pages]:
        from symgen.teach.worksheet import Worksheet

        examiner = self._examiner(names)
        markers = [*map(examiner.marker, handout.questions)]
        return lambda sheet: Worksheet(sheet, markers, handout, examiner.results.get("prior")).pages(handout.questions)

    def _shown(self, names: Names) -> dict[str, str]:
        from symgen import sheets
        from symgen.sheets.options import merged

        options = merged(self.options, {"names": names or {}})
        chosen = sheets.Options(names=options["names"], sample_size=options.get("sample_size"))
        return {**self.family.names, **chosen.display_names(self._write.n.name)}

    def _examiner(self, names: Names) -> Examiner:
        from symgen.teach.examiner import Examiner

        shown = self._shown(names)
        if (key := tuple(shown.items())) not in self._examiners:
            constants = [*self.family.params, *self.family.known]
            symbols = {name_of(p): p if isinstance(p, sp.Symbol) else sp.Symbol(name_of(p)) for p in constants}
            self._examiners[key] = Examiner(self._answer_key(), self._result_for, symbols, shown)
        return self._examiners[key]

    def _answer_key(self) -> Mapping[str, Question]:
        return {}

    def _result_for(self, kind: str, subject: sp.Expr) -> Question | None:
        """A result that is not listed, such as "estimate:sigma^2": the subject is a function of the parameters."""
        return None

    def _blocks(self, options: dict[str, Any]) -> list[Step | Table | Plot]:
        """It takes the options that it uses out of the mapping."""
        blocks = list[Step | Table | Plot](map(in_short, self.steps))
        if (data := options.pop("data", None)) is None:
            return blocks
        taken = [name_of(key) for key in (*self.family.given, *self.family.known, *self.hyperparameters)]
        taken += getattr(self.family, "limits_and_flags", ())
        declared = [*taken, *(name_of(key) for key in (*self.family.params, *self.family.data))]
        keywords = {key: options.pop(key) for key in list(options) if declared_name(key, declared) in taken}
        values = by_declared_name(declared, options.pop("values", None), keywords)
        arguments = {name: options.pop(name) for name in self._FIT_OPTIONS if name in options}
        return blocks + self._with_data(data, values, arguments)

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        raise SymgenError(f"The sheet '{self.title}' takes no data. Leave out data=.")
