"""What the derivations of `em`, `variational` and `gibbs` have in common."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import sympy as sp

from symgen.codegen.iteration import iteration_source
from symgen.derive.derivation import Derivation, Names
from symgen.derive.joint.families import as_family
from symgen.derive.joint.fitted import fitted_blocks
from symgen.derive.joint.functions import FullConditionals
from symgen.derive.joint.questions import AscentQuestions, DensityQuestions
from symgen.derive.joint.statement import log_joint_steps, model_steps
from symgen.infer.ascent import Ascent
from symgen.model.directed import Model
from symgen.model.family import Family
from symgen.model.joint import Joint
from symgen.model.spelling import suggestion
from symgen.record.sheet import Plot, Sheet, Table
from symgen.record.steps import Step
from symgen.record.tensor_writer import TensorWriter
from symgen.record.writer import in_full
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import ByName, with_declared_names
from symgen.sheets.strings import prose_text
from symgen.teach.joint.marker import JointMarker
from symgen.teach.joint.question import JointQuestion
from symgen.teach.joint.working import check_joint_working
from symgen.teach.joint.worksheet import pages_of
from symgen.teach.verdict import Verdict
from symgen.teach.working import Working
from symgen.verify.boxes import Reference, checked
from symgen.verify.declared import check_drawn_family


def require_model(model: object, verb: str) -> None:
    if not isinstance(model, Model):
        raise SymgenError(
            f"{verb} takes a Model, not {type(model).__name__}. Declare one with sg.Model(draw(...), ..., data=[x])."
        )


class JointDerivation(Derivation):
    """`estimates` and `equations` are the M-step, where there are parameters."""

    ESTIMATOR: Any

    def __init__(self, model: Model, subject: str, solve: Callable[[Joint], Any]) -> None:
        """`solve` gives the algorithm for the model, and again for the model with gaps in its data."""
        for own in model.joint.graph.draws:
            check_drawn_family(own)
        self.model, self._solve, self._solution = model, solve, solve(model.joint)
        self._iteration, arrays = self._solution.iteration, self._solution.setting.arrays
        super().__init__(TensorWriter(model.joint, arrays), subject, ())
        self._FIT_OPTIONS = (*self._FIT_OPTIONS, "seed", "lengths", "missing", *map(str, model.joint.sizes))
        self.estimates: ByName[sp.Expr] = ByName()
        self.equations: ByName[sp.Eq] = ByName()
        self._opening = [*model_steps(self._write), *log_joint_steps(self._write)]

    @cached_property
    def log_joint(self) -> sp.Expr:
        """In the sheet's notation."""
        return in_full(self._write.plain(self.model.joint.log_density))

    @property
    def status(self) -> str:
        """Whether every update has a closed form."""
        updates = (*self._iteration.leading, *self._iteration.others)
        routines = {getattr(step, "routine", None) for update in updates for step in update.statements}
        return "implicit" if routines & {"quadrature_rule", "newton_maximum", "slice_draws"} else "closed"

    def _finish(self, steps: Sequence[Step], references: Mapping[str, Sequence[Reference]]) -> None:
        """Each box is compared with the values that its rule has on a trial sample."""
        steps = [*self._opening, *steps]
        for rule, values in references.items():
            places = [k for k, step in enumerate(steps) if step.rule == rule]
            for k, step in zip(places, checked([steps[k] for k in places], self._write, values), strict=True):
                steps[k] = step
        self.steps = tuple(steps)

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        return fitted_blocks(self._write, self.compile(), data, values, arguments)

    def _source(self, solution: Any, with_gaps: str | None = None) -> str:
        setting = solution.setting
        return iteration_source(setting.joint, setting.arrays, solution.iteration, self.title, with_gaps)

    @cached_property
    def _estimator(self) -> Any:
        source = None
        for imputing in (True, False):
            with suppress(SymgenError):  # Gaps can couple what was independent. A fit then refuses them.
                source = self._source(self._solve(self.model.joint.with_gaps(imputing)))
                break
        return self.ESTIMATOR(self._source(self._solution, source))

    def compile(self) -> Any:
        """The estimator, as generated NumPy."""
        return self._estimator

    @cached_property
    def _full(self) -> FullConditionals:
        return FullConditionals(self.model.joint, self.compile().kernels)

    @cached_property
    def conditionals(self) -> ByName[Family]:
        """For each latent variable, its density given all the other variables."""
        return ByName({name: as_family(self._full[name], self._full.terms) for name in self.model.latent})

    def lambdify(self, question: str) -> Callable[..., Any]:
        """A NumPy function of the data, and of every other variable's value by name.

        Args:
            question: "log_joint"; "conditional:z", for each copy's normalised log-density; or "parameters:z", for
                each copy's values of the parameters of `conditionals["z"]`.
        """
        question = with_declared_names(question, self.model.joint.nodes)
        known = [
            "log_joint",
            *(f"{kind}:{name}" for kind in ("conditional", "parameters") for name in self.model.latent),
        ]
        require(question in known, f"There is no function {question!r}. Ask for {listed(known, 'or')}.")
        return self._full.function(*question.split(":"))

    @cached_property
    def _questions(self) -> dict[str, JointQuestion]:
        found = [*DensityQuestions(self._write, lambda: self._full)]
        if isinstance(self._solution, Ascent):
            found += AscentQuestions(self._write, self._solution, lambda: self.compile().kernels)
        return {question.name: question for question in found}

    @property
    def questions(self) -> list[str]:
        return list(self._questions)

    def _question(self, name: str) -> JointQuestion:
        choices = listed(self.questions, "or")
        require(isinstance(name, str), f"A question is named by a string, not {name!r}. Ask for {choices}.")
        kind, _, subject = (part.strip() for part in with_declared_names(name, self.model.joint.nodes).partition(":"))
        kind = kind.lower().replace("-", "_").replace(" ", "_")
        found = [
            own for own in self._questions.values() if own.kind == kind and subject in ("", own.name[len(kind) + 1 :])
        ]
        if len(found) != 1:
            hint = suggestion(name, self.questions, likeness=0.8)
            raise SymgenError(f"There is no question {name!r}.{hint} Ask for {choices}.")
        return found[0]

    def wording(self, question: str, *, names: Names = None) -> str:
        return prose_text(self._question(question).prompt, self._write.names.vocabulary, names=self._shown(names))

    def _marker(self, question: str, names: Names) -> JointMarker:
        belongings = self._write.names.vocabulary.belongings
        short = {
            name: "_".join(filter(None, (letter, owner))) for name, (letter, owner, k) in belongings.items() if not k
        }
        return JointMarker(self._question(question), short | self._shown(names))

    def _verdict(self, question: str, answer: str, all_constants: bool, names: Names) -> Verdict:
        return self._marker(question, names).check(answer, all_constants)

    def check_steps(self, lines: str | Sequence[str], question: str | None = None, *, names: Names = None) -> Working:
        """Judge each line of a student's working towards one result."""
        if question is None:
            raise SymgenError(f"Say which result the working is for: {listed(self.questions, 'or')}.")
        return check_joint_working(self._marker(question, names), lines)

    def check_function(self, question: str, function: Callable[..., Any], *, all_constants: bool = False) -> Verdict:
        raise SymgenError("Code for a model of several variables is not marked. Compare it with lambdify's function.")

    def _exercises(
        self, questions: Sequence[str], names: Names, variants: int, seed: int, room: float
    ) -> Callable[[Sheet], list[Sheet]]:
        skipped = "conditional" if isinstance(self._solution, Ascent) else None
        chosen = [*map(self._question, questions)] or [q for q in self._questions.values() if q.kind != skipped]
        if absent := [own.name for own in chosen if own.kind == skipped]:
            raise SymgenError(f"This sheet has no solution for {listed(absent)}. Ask for its updates, or use gibbs.")
        return partial(pages_of, questions=chosen, variants=variants, room=room)
