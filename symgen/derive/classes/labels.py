"""A mixture and a hidden Markov model as declarations, from which `em`'s own pieces derive all about the labels.

The family enters as one term for each row and class, so the result is the same for every family.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.algebra.indexed import Entry, Index, Over
from symgen.algebra.nodes import holds
from symgen.algebra.spaces import Categories, Real, Simplex
from symgen.algebra.tensors import Before, Term, terms_of, total
from symgen.codegen.statements import Routine, names_of, routine_sources
from symgen.infer.ascent import Ascent, ascent_of, coupled
from symgen.model.directed import Model
from symgen.model.draws import draw, pick, previous
from symgen.model.family import Family
from symgen.model.joint import FIRST, LATER
from symgen.record.iteration import Normalise
from symgen.solve.conditionals.labels import Enumerated

_n, _count, _z, _x, _term = sp.symbols("n K z x term")
_chances, _emission = (sp.IndexedBase(name, shape=(_count,)) for name in ("chances", "emission"))
_LABEL = Family(_chances[_z], data={_z: Categories(_count)}, params={_chances: Simplex})
_ROW = Family(log_density=_term, data={_x: Real}, params={_term: Real})


def _declared(is_chain: bool) -> Model:
    if is_chain:
        params = initial, transitions = [sp.IndexedBase(name, shape=(_count,)) for name in ("initial", "transitions")]
        label = draw(_z, _LABEL, per=_n, chances=pick(transitions, previous(_z)), first={"chances": initial})
    else:
        params = [sp.IndexedBase("proportions", shape=(_count,))]
        label = draw(_z, _LABEL, per=_n, chances=params[0])
    row = draw(_x, _ROW, per=_n, term=_emission[_z])
    return Model(label, row, data=[_x], params=dict.fromkeys(params, Simplex), given={_emission: Real})


@dataclass(frozen=True)
class LabelModel:
    ascent: Ascent

    @property
    def label(self) -> Enumerated:
        (group,) = self.ascent.groups
        assert isinstance(group.members[0], Enumerated)
        return group.members[0]

    @property
    def logit(self) -> sp.Expr:
        """Of a mixture's responsibility."""
        (own,) = (step for step in self.label.natural if isinstance(step, Normalise))
        return own.logits[0]

    def terms(self, name: str) -> sp.Expr:
        """Those of the expected complete-data log-likelihood that hold a variable."""
        entry = self.ascent.setting.joint.nodes[name].entry
        return total(term for term in terms_of(self.ascent.expected_log_joint) if holds(term.body, [entry]))

    @cached_property
    def counts(self) -> dict[str, sp.Expr]:
        """By parameter: its expected sufficient statistics."""
        return {own.node.name: self.ascent.natural[own][0].value for own in self.ascent.estimates}  # type: ignore[union-attr]

    @cached_property
    def updates(self) -> dict[str, sp.Expr]:
        return {own.node.name: self.ascent.estimate(own) for own in self.ascent.estimates}

    @cached_property
    def source(self) -> str:
        """The same updates as a function of those statistics, which the runtime's fast passes gather."""
        setting, steps, results = self.ascent.setting, [], {}
        names = names_of(setting.joint, setting.arrays)
        for own in self.ascent.estimates:
            names.bind(own.natural[0].outputs[0].symbol, f"{own.node.name}_counts")
            steps += own.mode()
            results[own.node.name] = own.node.entry
        routine = Routine("mixing", "The M-step for the probabilities of the classes.", tuple(steps), results)
        return routine_sources(setting.joint, names, [routine])[0]


@cache
def label_model(is_chain: bool) -> LabelModel:
    joint = _declared(is_chain).joint
    return LabelModel(ascent_of("em", joint, coupled(joint)))


@dataclass(frozen=True)
class LabelWriter:
    """Those results in the notation of a class's sheet, where a move goes from row i to row i + 1."""

    model: LabelModel
    arrays: Mapping[str, Callable[..., sp.Expr]]
    """By name, from the indices to the written entry."""
    rows: tuple[sp.Symbol, int, sp.Symbol]
    classes: tuple[tuple[sp.Symbol, int, sp.Symbol], ...]
    """The limits of a sum over the classes, with a first letter and with a second."""

    def __call__(self, expr: sp.Expr, free: tuple[Index, ...] = ()) -> sp.Expr:
        return self._written(expr, {index: limits[0] for index, limits in zip(free, self.classes, strict=False)})

    def of_parameter(self, results: Mapping[str, sp.Expr], name: str) -> sp.Expr:
        return self(results[name], self.model.ascent.setting.joint.nodes[name].indices)

    def joint(self, letter: sp.Symbol) -> sp.Expr:
        """What a row's responsibility is proportional to."""
        label = self.model.label
        return exponentiated(
            self._written(self.model.logit, {label.node.indices[0]: self.rows[0], label.index: letter})
        )

    def _written(self, expr: sp.Expr, letters: Mapping[Index, sp.Expr]) -> sp.Expr:
        return sp.Add(*(self._term(Term(term), dict(letters)) for term in sp.Add.make_args(expr)))

    def _term(self, term: Term, letters: dict[Index, sp.Expr]) -> sp.Expr:
        (i, _, n), body, limits = self.rows, term.body, list[tuple[sp.Expr, int, sp.Expr]]()
        row = next((index for index in term.summed if index.size.name == _n.name), None)
        order = list(
            dict.fromkeys(
                j for entry in sorted(body.atoms(Entry), key=lambda e: -len(e.indices)) for j in entry.indices
            )
        )
        for index in (index for index in order if index in term.summed and index != row):
            limits.insert(0, next(own for own in self.classes if own[0] not in letters.values()))
            letters[index] = limits[0][0]
        if row is not None:
            is_first, is_later = (body.has(Entry(mask, row)) for mask in (FIRST, LATER))
            body, letters[row] = (
                body.xreplace({Entry(m, row): sp.S.One for m in (FIRST, LATER)}),
                sp.S.One if is_first else i + int(is_later),
            )
            limits += [] if is_first else [(i, 1, n - int(is_later))]

        def write(part: sp.Expr) -> sp.Expr:
            if isinstance(part, Index):
                return letters[part]
            if isinstance(part, Entry):
                return self.arrays[part.name](*map(write, part.indices))
            if isinstance(part, Before):
                return write(part.args[0]) - 1
            if isinstance(part, Over):
                return sp.Add(*(self._term(inner, dict(letters)) for inner in terms_of(part)))
            return n if part.is_Symbol else part.func(*map(write, part.args)) if part.args else part

        return sp.Sum(write(body), *limits) if limits else write(body)
