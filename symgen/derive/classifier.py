"""The MAP rule for a class-conditional family, the shape of its boundary, and the plug-in classifier."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.codegen.compiled import CompiledClassifier
from symgen.derive.classes.boundary import LABELS, Boundary
from symgen.derive.classes.decision_steps import ESTIMATES, DecisionSteps
from symgen.derive.classes.derivation import ClassDerivation
from symgen.derive.classes.example import WorkedExample
from symgen.derive.classes.fitted import classifier_blocks
from symgen.derive.classes.functions import decision_function
from symgen.derive.classes.notation import ClassNotation
from symgen.derive.classes.questions import classifier_questions
from symgen.derive.classes.references import decision_references, working_references
from symgen.derive.classes.stages import Classes
from symgen.derive.mle import Symbols
from symgen.model.family import Family
from symgen.record.question import Question
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step, in_short
from symgen.record.writer import in_full
from symgen.record.written import Indicator
from symgen.runtime.errors import require
from symgen.runtime.names import by_declared_name, declared_name, name_of
from symgen.verify.boxes import checked, with_working_checked
from symgen.verify.classes import check_discriminant


def classifier(
    family: Family, shared: Any = (), prior: Any = None, *, names: Mapping[Any, str] | None = None
) -> "Decision":
    """Derive the MAP rule for classes that each have their own member of the family.

    Args:
        shared: The parameters that are the same in every class.
        prior: "conjugate", or a Family whose data is a parameter. The plug-in estimates are then MAP estimates.
        names: Display names for the sheet and for answers, such as `{"p_1": "alpha", "p_2": "beta"}`.
    """
    return Decision(
        Classes("classifier", family, shared, prior), {name_of(key): shown for key, shown in (names or {}).items()}
    )


class Decision(ClassDerivation):
    """Two-class results are positive for the first class. Its parameters end in _1, and the second's in _2."""

    _FIT_OPTIONS = ("labels", "weights", "lengths", "classes", "proportions", "loss", "categories", "start")

    def __init__(self, classes: Classes, names: Mapping[str, str]) -> None:
        notation = ClassNotation(classes)
        self._boundary = boundary = Boundary(notation)
        for name in names.values():
            notation.write.names.fresh(name, f"#{name}")
        self._writer = DecisionSteps(notation, boundary)
        super().__init__(notation, "MAP classifier", self._writer.steps(), self._writer.estimates)
        self.kind = classes.kind
        shown = {
            boundary.name(v.name, label): _with_label(self.family.names[v.name], label)
            for v in classes.own_variables
            if v.name in self.family.names
            for label in LABELS
        }
        self._names = shown | dict(names)
        row = self._write.i.name
        self._spare = {row: self._write.names.fresh("t", "s", "m")} if row in names.values() else {}
        written = self._write.plain(boundary.total)
        check_discriminant(
            classes.whole.checker, classes.own_variables, written, boundary.name, [p.name for p in boundary.proportions]
        )
        self.steps = checked(self.steps, self._write, decision_references(self._writer, self.compile))
        self.steps = with_working_checked(self.steps, self._write, working_references(self._writer))

    @cached_property
    def discriminant(self) -> sp.Expr:
        """The log-odds of the first class against the second. Infinite where only one of them allows the data."""
        total = _evaluable(self._write.plain(self._boundary.total))
        first, second = (self._boundary.inside(label) for label in LABELS)
        if any(limits for _, limits in first):
            return total + _evaluable(self._boundary.log_inside(1) - self._boundary.log_inside(2))
        one, two = (sp.And(*(test for test, _ in tests)) for tests in (first, second))
        return sp.Piecewise((total, one & two), (sp.oo, one), (-sp.oo, two), (sp.nan, True))

    @cached_property
    def weights(self) -> dict[sp.Expr, sp.Expr]:
        """By the statistic that each multiplies."""
        return {
            _evaluable(self._write.plain(w.statistic)): _evaluable(self._write.plain(w.value))
            for w in self._boundary.weights
        }

    @cached_property
    def bias(self) -> sp.Expr:
        return _evaluable(self._write.plain(self._boundary.bias))

    @cached_property
    def symbols(self) -> Symbols:
        """Those of `mle`, and `mu_1`, `mu_2` for each parameter mu that is not shared, `pi_1` and `pi_2`."""
        boundary, own = self._boundary, self._classes.own_variables
        members = [self._write.plain(boundary.of_member(v.symbol, label)) for v in own for label in LABELS]
        wholes = [getattr(symbol, "base", symbol) for symbol in (*members, *boundary.proportions)]
        return Symbols(super().symbols | {symbol.name: symbol for symbol in wholes})

    def compile(self) -> CompiledClassifier:
        """The classifier, as generated NumPy."""
        return self._estimator

    def sheet(self, options: Mapping[str, Any]) -> Any:
        sheet, options = super().sheet(options)
        return sheet, options | {"names": self._spare | self._names | options["names"]}

    @cached_property
    def _estimator(self) -> CompiledClassifier:
        return self._classes.compile(CompiledClassifier, self.title)

    @property
    def _functions(self) -> list[str]:
        return ["discriminant", "posterior", *self._boundary.parts, "proportions", *super()._functions]

    def _function(self, question: str) -> Callable[..., Any]:
        return decision_function(self._boundary, self.compile(), question)

    @cached_property
    def _questions(self) -> Mapping[str, Question]:
        return classifier_questions(self._writer, self._names)

    def _blocks(self, options: dict[str, Any]) -> list[Step | Table | Plot]:
        if (at := options.pop("at", None)) is None:
            return super()._blocks(options)
        require(isinstance(at, Mapping), "The option at takes the classes' parameters by name: at={'mu': [0, 2]}.")
        take = options.pop if options.get("data") is None else options.get
        decisions = {name: take(name) for name in ("proportions", "loss", "categories") if name in options}
        known = [*map(name_of, self.family.known)]
        constants = {key: take(key) for key in list(options) if declared_name(key, known) in known}
        at = by_declared_name(self.family.params | self.family.known, at, constants)
        example = WorkedExample(self._writer, self.compile().with_params(values=at, **decisions))
        is_stated, worked = options.get("data") is None, example.blocks(options.pop("classify", None))
        general = [block for block in super()._blocks(options) if not (is_stated and block.section == ESTIMATES)]
        general = [block for block in general if not (is_stated and getattr(block, "rule", "") == "ends")]
        return general + [in_short(block) if isinstance(block, Step) else block for block in worked]

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        return classifier_blocks(self._notation, self.compile(), data, values, arguments)


def _with_label(shown: str, label: int) -> str:
    head, *power = shown.split("^", 1)
    return "^".join([f"{head}_{label}", *power])


def _evaluable(written: sp.Basic) -> sp.Expr:
    """With SymPy's own indicators."""

    def own(test: sp.Basic) -> sp.Expr:
        return sp.KroneckerDelta(*test.args) if isinstance(test, sp.Eq) else sp.Piecewise((1, test), (0, True))

    logs = [log for log in written.atoms(sp.log) if isinstance(log.args[0], Indicator)]
    written = written.xreplace({log: sp.Piecewise((0, log.args[0].args[0]), (-sp.oo, True)) for log in logs})
    return in_full(written).replace(Indicator, own)
