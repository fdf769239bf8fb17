"""EM for a model of several variables: the E-step is a conditional, and the M-step the mode of one."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import sympy as sp

from symgen.algebra.signs import Signs
from symgen.derive.incomplete.case_steps import CaseSheet
from symgen.derive.incomplete.cases import cases_of, symbol_for
from symgen.derive.incomplete.cell_steps import CellSheet
from symgen.derive.incomplete.censored import CensoredEm
from symgen.derive.incomplete.first_iteration import first_iteration
from symgen.derive.incomplete.iterations import Point, at_current, iterates_table, numbered
from symgen.derive.incomplete.merged import MergedEm, cells_of_model, counts_of
from symgen.derive.incomplete.missing import MissingEm
from symgen.derive.incomplete.truncated import TruncatedEm
from symgen.derive.joint.ascent import LOCAL_MAXIMUM, AscentDerivation
from symgen.derive.joint.checks import filter_reference
from symgen.derive.joint.derivation import require_model
from symgen.derive.joint.kalman_steps import kalman_steps
from symgen.derive.joint.statement import itemised, model_steps
from symgen.derive.joint.symbols import algorithm_steps, copy_of, density, names_of, wholes
from symgen.infer.ascent import ascent_of, coupled
from symgen.model.censoring import PartlyObserved
from symgen.model.directed import Model
from symgen.model.family import Family
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Detail, Line, Step, line, result_step, say
from symgen.record.written import InOrder, Named, Probability
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.joint.inputs import observations_of
from symgen.runtime.names import by_declared_name, name_of
from symgen.solve.conditionals.chains import GaussianChain
from symgen.solve.conditionals.gaussian import Gaussian
from symgen.solve.conditionals.labels import Enumerated
from symgen.verify.boxes import Reference

E_STEP, EXPECTED, LIKELIHOOD = "The E-step", "The expected log-joint", "The log-likelihood"
_MOST_COLUMNS = 6


def em(model: Model | Family, missing: Any = None) -> "EmDerivation | CensoredEm | TruncatedEm | MissingEm | MergedEm":
    """Derive EM. The E-step is exact: where the posterior has no closed form, it is refused.

    Args:
        model: A Model; a censored or truncated family; or a family of a few cells whose probabilities are sums.
        missing: For a family of several numbers, the one that is sometimes missing.
    """
    if missing is not None:
        require(isinstance(model, Family), 'For a Model, pass missing="latent" to fit. Here it takes a Family.')
        assert isinstance(model, Family)
        return MissingEm(model, missing)
    if isinstance(model, PartlyObserved):
        return CensoredEm(model) if model.censoring else TruncatedEm(model)
    if isinstance(model, Family):
        return MergedEm(model)
    require_model(model, "em")
    return EmDerivation(model)


class EmDerivation(AscentDerivation):
    def __init__(self, model: Model) -> None:
        super().__init__(model, "expectation-maximisation", lambda joint: ascent_of("em", joint, coupled(joint)))
        write, ascent, joint = self._write, self._solution, model.joint
        q, ell = sp.Symbol(write.names.kept("Q", "Q", "cal_Q")), sp.Symbol(write.names.fresh("ell", "l"))
        references, latent = self._references(ell), names_of(write, joint.having("latent"))
        table = cells_of_model(joint)
        self._ell, self._cells = ell, self._cell_sheet(ell, table) if table else None
        if self._cells:
            self._m_steps(q)  # It records the estimates.
            self.steps = (*self._table_steps(table), *self._cells.steps(self._log_chance))
            return
        if (cases := cases_of(joint)) and (sheet := CaseSheet(write, ascent, cases, q, ell)).solves_as_much:
            self._m_steps(q)  # It records the estimates.
            self.steps = tuple(sheet.steps(references))
            return
        params = names_of(write, [own.node for own in ascent.estimates])
        in_order = ", in that order" if ascent.estimates[1:] else ""
        if not latent:
            likelihood = line(ell, "=", write.plain(ascent.objective))
            steps = [
                result_step(LIKELIHOOD, "bound", "Nothing is latent, so there is no E-step. Maximise", [likelihood]),
                *self._m_steps(ell),
            ]
            items = [params and say("Update {}{}, until {} stops rising.", params, in_order, ell)]
        else:
            steps = [*self._e_steps(references), *self._objective_steps(q, ell)]
            repeat = (
                "Repeat until {} stops rising. The M-step raises the bound and the E-step makes it tight, so {} never "
                "falls. {}"
            )
            items = [
                say("E-step: find the expectations of {} at the current parameters.", latent),
                params and say("M-step: update {}{}.", params, in_order),
                params and say(repeat, ell, ell, LOCAL_MAXIMUM),
            ]
        self._conclude([*steps, *algorithm_steps(items)], references)
        if self._is_numbered:
            self.steps = tuple(map(self._numbered, self.steps))

    @property
    def _is_numbered(self) -> bool:
        """Matrices and recursions have enough scripts already."""
        joint, params = self.model.joint, self.model.joint.having("params")
        return bool(params and joint.having("latent")) and not (
            joint.is_chain or any(own.public.is_Matrix for own in params)
        )

    def _numbered(self, step: Step) -> Step:
        names = [own.node.name for own in self._solution.estimates]
        if step.rule.startswith("estimate:") and step.boxed:
            k = names.index(step.rule.partition(":")[2])
            return replace(step, lines=numbered(self._write.names, step.lines, names[k + 1 :], names[:k]))
        return numbered(self._write.names, step, names) if step.section == E_STEP else step

    def _table_steps(self, table: Mapping[sp.Expr, Mapping[sp.Expr, sp.Expr]]) -> list[Step]:
        z, x = (copy_of(self._write, *self.model.joint.having(role)) for role in ("latent", "data"))
        lines = [
            line(Probability(sp.Eq(z, label)), "=", chance, note=say("seen as {}", line(x, "=", value)))
            for value, parts in table.items()
            for label, chance in parts.items()
        ]
        first, *rest = model_steps(self._write, lines)
        return [
            replace(first, reason=say("Each observation falls in a cell {}, but only {} is recorded:", z, x)),
            *rest,
        ]

    def _cell_sheet(self, ell: sp.Symbol, table: Mapping[sp.Expr, Mapping[sp.Expr, sp.Expr]]) -> CellSheet | None:
        joint, write = self.model.joint, self._write
        params = {symbol_for(node): node.space for node in joint.having("params")}
        parts = {value: [*own.values()] for value, own in table.items()}
        sheet = CellSheet(write, ell, copy_of(write, *joint.having("data")), parts, Signs(params), [*params])
        return sheet if sheet.groups else None

    def _log_chance(self, value: sp.Expr, point: Point) -> float:
        """Of one observation, by the general algorithm."""
        return float(self.compile().with_params(**point).score([int(value)]))

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        estimator, params = self.compile(), self.model.params
        if self._cells:
            reading = {name: arguments[name] for name in ("weights", "categories") if name in arguments}
            rows = observations_of(estimator.kernels, data, values, **reading).sample.rows
            counts = counts_of(rows, self.model.joint.having("data")[0].space)
            return [*self._cells.with_data(counts, by_declared_name(params, arguments.get("start")))]
        blocks = super()._with_data(data, values, arguments)
        if (
            not self._is_numbered
            or len(params) > _MOST_COLUMNS
            or any(own.node.indices for own in self._solution.estimates)
        ):
            return blocks

        def fit(start: Any, steps: int) -> Any:
            return estimator.fit(data, **values, **{**arguments, "start": start, "steps": steps, "starts": 1})

        def after(start: Any, steps: int) -> Point:
            return {name_of(name): float(value) for name, value in fit(start, steps).params.items()}

        try:
            start = after(arguments.get("start"), 0 if "start" in arguments else 1)
            start = start if "start" in arguments else {name: float(f"{value:.2g}") for name, value in start.items()}
            table = iterates_table(
                self._write.names, self._ell, start, partial(after, steps=1), lambda at: fit(at, 0).objective
            )
        except SymgenError:  # Rounding took the start to an end of its range.
            return blocks
        kept = [
            block for block in blocks if not isinstance(block, Plot) or block is not blocks[-1]
        ]  # The history goes.
        first = first_iteration(self._write, self.steps, data, fit(start, 0), after(start, 1))
        if first:
            kept = [block for block in kept if not (isinstance(block, Table) and ("posterior mean",) in block.header)]
        words = "Repeating the two steps gives:" if first else "The first iterations from one starting value are:"
        if "start" in arguments and arguments.get("steps", len(table.rows)) < len(table.rows):
            table, kept = replace(table, rows=table.rows[: arguments["steps"] + 1]), []
            words = "With the log-likelihood at each point:"
        return [*first, Step(table.section, "iterates", (words,), detail=Detail.BRIEF), table, *kept]

    def _e_steps(self, references: dict[str, list[Reference]]) -> list[Step]:
        """It adds the references for any filter that it writes."""
        write, joint = self._write, self.model.joint
        opening = say(
            "The likelihood is the joint density with {} summed or integrated out. EM raises it by working with the "
            "log-joint instead, which is the complete-data log-likelihood, averaged over the posterior at the current "
            "parameters. Every expectation below is under that posterior. {}",
            names_of(write, joint.having("latent")),
            at_current(write.names, wholes(write, joint.having("params")))
            if self._is_numbered
            else "A hat marks a new value."
            if joint.having("params")
            else "",
        )
        steps, recursions = [Step(E_STEP, "why", opening)], []
        for group in self._solution.groups:
            steps += self._factor_steps(
                group, E_STEP, given=wholes(write, joint.having("data")), is_posterior=not group.members[1:]
            )
            recursions += self._label_recursions(group)
            chain, rule = group.members[0], f"filter:{group.name}"
            if isinstance(chain, GaussianChain) and (found := kalman_steps(write, chain, rule)):
                recursions += found.steps
                trials = references.get(f"update:{group.name}", ())
                references[rule] = [filter_reference(values, chain, found.names, write.i.name) for values in trials]
        return [*steps, *recursions]

    def _objective_steps(self, q: sp.Symbol, ell: sp.Symbol) -> list[Step]:
        write, ascent = self._write, self._solution
        data = wholes(write, write.joint.having("data"))
        (expected, terms), (entropy, entropies) = itemised(self._expected_terms()), itemised(self._entropies(data))
        members = [own for group in ascent.groups for own in group.members]
        averaging = "Average each draw's terms over that posterior."
        if any(isinstance(own, Gaussian | GaussianChain) for own in members):
            averaging += " A square becomes its value at the mean, plus a term in the covariance."
        jensen = say(
            "By Jensen's inequality, {} is at least {} plus the entropy of the distribution that {} averages over. For "
            "the posterior the two sides are equal. Its entropy is{}",
            line(ell, "=", sp.log(density(write, data))),
            q,
            q,
            " the sum of" if entropies[1:] else "",
        )
        sides = [InOrder(Named(q, expected), entropy)]
        if all(isinstance(own, Enumerated) for own in members) and not write.binary:
            sides.append(write.plain(ascent.objective).xreplace(write.spelt_out))
        return [
            Step(EXPECTED, "expected", (averaging,), (line(q, "=", expected), *terms), detail=Detail.BRIEF),
            *self._m_steps(q),
            Step(LIKELIHOOD, "entropy", jensen, entropies, detail=Detail.BRIEF),
            result_step(LIKELIHOOD, "bound", "So just after an E-step,", [Line((ell, *sides), ("=",) * len(sides))]),
        ]
