"""Coordinate ascent on the evidence lower bound. EM is the case in which the factors are the exact posterior."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Literal

import sympy as sp

from symgen.algebra.indexed import Over, free_indices, substituted, under_binders
from symgen.algebra.nodes import holds
from symgen.algebra.tensors import Term, terms_of, total
from symgen.infer.factorised import Group, expectation, group_of, interact
from symgen.infer.refusals import no_conditional, no_expectation, no_maximiser, require_fixed_supports
from symgen.model.joint import Joint
from symgen.model.nodes import Node
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Define, Iteration, Statement, Update
from symgen.runtime.errors import SymgenError
from symgen.solve.conditionals.base import Conditional, NoExpectation, Setting
from symgen.solve.conditionals.conditional import conditional
from symgen.solve.conditionals.gaussian import Gaussian
from symgen.solve.conditionals.kernel import sifted
from symgen.solve.conditionals.labels import Enumerated
from symgen.solve.conditionals.split import Split, with_sums_split

Kind = Literal["em", "variational"]


@dataclass(frozen=True)
class Ascent:
    kind: Kind
    setting: Setting
    terms: list[Term]
    """Of the log-joint, with the hidden sums split."""
    splits: list[Split]
    groups: list[Group]
    estimates: list[Conditional]
    """One for each parameter, in the order of the M-step."""

    def expect(self, expr: sp.Expr, but: Group | None = None) -> sp.Expr:
        try:
            return expectation(expr, [group for group in self.groups if group is not but])
        except NoExpectation:
            raise no_expectation(self.kind, self._blocking(expr, but), self.setting.joint) from None

    def _blocking(self, expr: sp.Expr, but: Group | None) -> Term:
        for term in terms_of(expr):
            try:
                expectation(total([term]), [group for group in self.groups if group is not but])
            except NoExpectation:
                return term
        return Term(expr)

    @cached_property
    def natural(self) -> dict[Conditional | Split, list[Statement]]:
        """Each conditional's natural parameters, averaged over the other factors: the whole of the mean-field rule."""
        found: dict[Conditional | Split, list[Statement]] = {}
        for group in self.groups:
            for member in group.members:
                found[member] = [statement.mapped(partial(self.expect, but=group)) for statement in member.natural]
        found |= {split: [split.normalise.mapped(self.expect)] for split in self.splits}
        return found | {own: [statement.mapped(self.expect) for statement in own.natural] for own in self.estimates}

    def estimate(self, own: Conditional, but: Collection[sp.Expr] = ()) -> sp.Expr:
        """A parameter's closed form, with its statistics written out `but` for those."""
        (mode_steps,) = (step.value for step in own.mode() if isinstance(step, Define))
        values = {step.name: step.value for step in self.natural[own] if isinstance(step, Define)}
        value = substituted(mode_steps, {name: part for name, part in values.items() if not holds(name, but)})
        return under_binders(value, self._summed_out)

    def _summed_out(self, part: sp.Expr) -> sp.Expr:
        if not isinstance(part, Over):
            return part
        labels = [member for group in self.groups for member in group.members if isinstance(member, Enumerated)]
        return total(reduce(lambda term, label: label.summed_out(term), labels, term) for term in terms_of(part))

    @cached_property
    def leading(self) -> list[Group]:
        """Factors that are updated just before the objective. They share no term, so each is then at its best."""
        if self.kind == "em":
            return self.groups
        joint, found = self.setting.joint, list[Group]()
        labels = [group for group in self.groups if isinstance(group.members[-1], Enumerated)]
        for group in labels or ([] if self.splits else [g for g in self.groups if joint.is_local(g.nodes[0])][-1:]):
            in_split = any(holds(split.original.body, group.variables) for split in self.splits)
            if not in_split and not any(interact(self.terms, group.variables, other.variables) for other in found):
                found.append(group)
        return found

    @cached_property
    def following(self) -> list[Group]:
        """Local before global, and locations before scales, which is the order that starts best."""
        others = [group for group in reversed(self.groups) if group not in self.leading]
        is_local = self.setting.joint.is_local
        return sorted(others, key=lambda g: (not is_local(g.nodes[0]), not isinstance(g.members[0], Gaussian)))

    @cached_property
    def expected_log_joint(self) -> sp.Expr:
        """The expected log-joint, which EM calls Q."""
        return self.expect(total(self.terms))

    @cached_property
    def entropy(self) -> sp.Expr:
        """Of all the factors. A group's members each have theirs, given the later ones."""
        own = (
            Group(group.members[k + 1 :]).expect(m.entropy)
            for group in self.groups
            for k, m in enumerate(group.members)
        )
        return sp.Add(*own, *(split.entropy for split in self.splits))

    @cached_property
    def objective(self) -> sp.Expr:
        """E[log joint] + entropy. For a leading label or a split, its share of that is its log-normaliser."""
        probabilities = [name for split in self.splits for name in split.normalise.names]
        terms = [term for term in self.terms if not holds(term.body, probabilities)]
        rest = sp.Add(*(split.collapsed for split in self.splits))
        for group in self.groups:
            terms, last = group.with_inner_integrated(terms), group.members[-1]
            if group in self.leading and isinstance(last, Enumerated):
                terms = sifted(terms, [last.node.entry])[1]
                rest += total([Term(last.log_total, free_indices(last.log_total))])
            else:
                rest += last.entropy
        return self.expect(total(terms)) + rest

    @cached_property
    def iteration(self) -> Iteration:
        objective, natural, _ = (
            self.objective,
            self.natural,
            (self.expected_log_joint, self.entropy),
        )  # They ask for expectations.
        functions, results = {}, {}
        for group in self.groups:
            for member in group.members:
                own: list[Statement] = []
                results[f"summary:{member.node.name}"] = group.summaries(member, own)
                functions[f"summary:{member.node.name}"] = tuple(own)
        splits = [
            Update("split", "Split each count among the terms of its sum.", tuple(natural[s]), (), (s.normalise,))
            for s in self.splits
        ]
        leading = [self._factor(group) for group in self.leading]
        others = [*map(self._factor, self.following), *map(self._maximiser, self.estimates)]
        return Iteration(
            self.kind, (*leading, *splits), objective, tuple(others), functions, results, self.expected_log_joint
        )

    def _factor(self, group: Group) -> Update:
        def steps(natural: Callable[[Conditional], list[Statement]]) -> tuple[Statement, ...]:
            return tuple(step for member in group.members for step in (*natural(member), *member.derived))

        coordinates = tuple(own for member in group.members for own in member.coordinates)
        moved = [own.name for own in coordinates]
        refresh = (
            step for own in group.members if own.coordinates for step in own.derived if step.outputs[0] not in moved
        )
        return Update(
            group.name,
            f"The {'posterior' if self.kind == 'em' else 'factor'} of {group.name}, and its expectations.",
            steps(self.natural.__getitem__),
            group.nodes,
            steps(lambda member: member.natural),
            coordinates,
            tuple(refresh),
            tuple(group.draw()),
        )

    def _maximiser(self, own: Conditional) -> Update:
        name, mode_steps = own.node.name, own.mode()
        steps, at_points = (*self.natural[own], *mode_steps), (*own.natural, *mode_steps)
        return Update(name, f"The M-step for {name}.", steps, (own.node,), at_points, tuple(own.coordinates))


def ascent_of(kind: Kind, joint: Joint, groups: Sequence[Sequence[Node]]) -> Ascent:
    require_fixed_supports(kind, joint)
    setting = Setting(joint, ArrayNames(joint))
    terms, splits = with_sums_split(joint.terms, setting) if kind == "variational" else (joint.terms, [])
    factors, estimates = [], []
    for nodes in _with_imputed(groups, joint):
        if (group := group_of(nodes, terms, setting)) is None:
            raise no_conditional(kind, nodes, terms, setting, partial(_has_mean_field, joint))
        factors.append(group)
    for node in joint.having("params"):
        if (found := conditional(terms, node, setting)) is None:
            raise no_maximiser(node, terms)
        estimates.append(found)
    estimates.sort(key=_turn)
    return Ascent(kind, setting, terms, splits, factors, estimates)


def _turn(own: Conditional) -> int:
    """Locations first, and among them those that multiply no latent variable."""
    if isinstance(own, Gaussian) and isinstance(precision := own.natural[0], Define):
        return int(holds(precision.value, own.setting.latent))
    return 2


def _with_imputed(groups: Sequence[Sequence[Node]], joint: Joint) -> list[Sequence[Node]]:
    """A missing value shares a factor with its row's latent variables, so that it is integrated out exactly."""
    found = list(groups)
    for _, node in joint.imputed.values():
        if not any(node in group for group in found):
            by_row = (group for group in found if all(own.plate == joint.rows for own in group))
            host = next((g for g in by_row if interact(joint.terms, [node.entry], [own.entry for own in g])), ())
            found = [*(group for group in found if group is not host), [*host, node]]
    return found


def _has_mean_field(joint: Joint) -> bool:
    try:
        return bool(ascent_of("variational", joint, [[node] for node in joint.having("latent")]).iteration)
    except SymgenError:
        return False


def coupled(joint: Joint) -> list[list[Node]]:
    """The latent variables, in the groups that are independent given the data and the parameters."""
    groups: list[list[Node]] = []
    for node in joint.having("latent"):
        linked = [own for own in groups if interact(joint.terms, [node.entry], [other.entry for other in own])]
        groups = [*(own for own in groups if own not in linked), [*(other for own in linked for other in own), node]]
    return groups
