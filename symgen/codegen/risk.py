"""The source of the kernels for a risk."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement

import sympy as sp

from symgen.algebra.indexed import Entry, Index, Over, free_indices, fresh_index
from symgen.algebra.nodes import bottom_up, symbol_of
from symgen.algebra.tensors import at_indices, indices_of, terms_of, total
from symgen.codegen.row_steps import row_steps_source
from symgen.codegen.statements import routine_sources
from symgen.codegen.tensor_module import TensorModule, block_of
from symgen.record.iteration import Define
from symgen.solve.risk.programme import Programme, RiskConstraint
from symgen.solve.risk.slacks import Slack

Arrays = Mapping[str, tuple[sp.Expr, Sequence[Index]]]


class RiskModule(TensorModule):
    def __init__(self, programme: Programme, is_online: bool) -> None:
        self._own, self._is_online = programme, is_online
        # A multiplier is for a row with all its weight, so only the loss is weighted.
        self._weight = programme.arrays.new("row_weight", (programme.row,))
        self._softness = programme.arrays.new("softness", ()) if programme.has_norms else None
        super().__init__(programme.joint, programme.arrays)
        self._separable = [slack.entry for slack in programme.slacks if programme.is_separable(slack)]
        self._dense = [unknown for unknown in programme.unknowns if unknown not in self._separable]

    def source(self, title: str) -> str:
        own, risk = self._own, self._own.risk
        objective = own.total(total(term.times(self._weight) for term in terms_of(own.loss)), own.penalty)
        objective = self._soft(objective)
        fields = self._declared(title, "likelihood" if risk.is_likelihood else "risk") | self._about_data()
        values = {self._key(slack.entry): slack.entry for slack in own.slacks}
        steps = [Define(slack.entry, self._soft(slack.value)) for slack in own.slacks]
        fields["weight_key"] = repr(self._key(self._weight))
        fields |= {} if self._softness is None else {"softness_key": repr(self._key(self._softness))}
        fields["slacks"] = self._add("slacks", "Each slack at its least.", steps, results=values)
        fields["objective"] = self._results("objective", "With slacks for the kinks.", {"objective": objective})
        if risk.prediction is not None:
            fields["predictor"] = self._steady("predictor", "For each row.", {"value": (risk.prediction, [own.row])})
        if (size := own.feature_size) is not None:
            fields["feature_size"] = repr(size.name)
            fields["predicts_by_projection"] = repr(self._predicts_by_projection(size))
        fields |= self._online() if self._is_online else self._derivatives(objective)
        functions = routine_sources(self._joint, self._names, self._routines)
        if self._is_online:
            steady, name = (
                [bottom_up(s, _without_overflow) for s in own.row_steps],
                self._names.fresh("derived_row_steps"),
            )
            if loop := row_steps_source(own, self._names, steady, name):
                functions, fields["row_steps"] = [*functions, loop], name
        return self._joined(functions, "RiskKernels", fields)

    def _predicts_by_projection(self, size: sp.Expr) -> bool:
        """Whether each term of each inner product in the predictor has a parameter's entry along it."""
        params, sums = {*map(symbol_of, self._own.params)}, sp.Tuple(self._own.risk.prediction or 0).atoms(Over)
        return all(
            any(
                isinstance(own, Entry) and own.symbol in params and index in own.indices
                for own in term.as_powers_dict()
            )
            for body, index in (own.opened() for own in sums if own.index.size == size)
            for term in sp.Add.make_args(sp.expand(body))
        )

    def _soft(self, expr: sp.Expr) -> sp.Expr:
        return expr if self._softness is None else self._own.softened(expr, self._softness)

    def _key(self, entry: sp.Expr) -> str:
        return self._names[symbol_of(entry)]

    def _steady(self, wish: str, purpose: str, arrays: Arrays) -> str:
        steady = {k: (bottom_up(bottom_up(v, _factored), _without_overflow), axes) for k, (v, axes) in arrays.items()}
        return self._arrays_of(wish, purpose, steady)

    def _online(self) -> dict[str, str]:
        own = self._own
        steps = {self._key(v): (s, (own.row, *indices_of(v))) for v, s in zip(own.params, own.row_steps, strict=True)}
        return {"row_gradients": self._steady("row_gradients", "Of each row's share of the objective.", steps)}

    def _derivatives(self, objective: sp.Expr) -> dict[str, str]:
        own, key = self._own, self._key
        slopes = {v: own.slope(objective, v) for v in own.unknowns}
        gradients = {key(v): (slope, indices_of(v)) for v, slope in slopes.items()}
        gradients |= {f"{key(v)}:{key(v)}": (own.slope(slopes[v], v), indices_of(v)) for v in self._separable}
        firsts = {v: slopes[v] + own.slope(self._soft(own.priced), v) for v in self._dense}
        hessians: dict[str, tuple[sp.Expr, Sequence[Index]]] = {}
        for one, other in combinations_with_replacement(self._dense, 2):
            hessians |= self._jacobians({key(one): (firsts[one], indices_of(one))}, [other])
        excesses = {key(c.multiplier): (self._soft(c.excess), c.axes) for c in own.conditions}
        residuals = {
            f"residual_{k}": (r, sorted(free_indices(r), key=lambda j: j != own.row))
            for k, r in enumerate(own.residuals, 1)
        }
        return {
            "unknowns": repr(tuple(map(key, self._dense))),
            "constraints": block_of("(", [*map(self._constraint, own.conditions)], ")"),
            "gradients": self._steady("gradients", "Of the objective, with each slack's second derivative.", gradients),
            "excesses": self._steady("excesses", "By multiplier, what must not be positive.", excesses),
            "jacobians": self._steady("jacobians", "Of those, by unknown.", self._jacobians(excesses, self._dense)),
            "hessians": self._steady("hessians", "Of the Lagrangian, by pair of unknowns.", hessians),
            "residuals": self._steady(
                "residuals",
                "Where these are small, a search starts.",
                residuals | self._jacobians(residuals, own.params),
            ),
            "is_quadratic": repr(own.is_quadratic),
            "is_convex": repr(own.is_convex),
        }

    def _jacobians(self, arrays: Arrays, unknowns: Sequence[sp.Expr]) -> dict[str, tuple[sp.Expr, Sequence[Index]]]:
        """Those that are not zero."""
        found: dict[str, tuple[sp.Expr, Sequence[Index]]] = {}
        for name, (value, axes) in arrays.items():
            for unknown in unknowns:
                own = [fresh_index(index.size) for index in indices_of(unknown)]
                if (slope := self._own.slope(value, at_indices(unknown, indices_of(unknown), own))) != 0:
                    found[f"{name}:{self._key(unknown)}"] = slope, (*axes, *own)
        return found

    def _constraint(self, own: RiskConstraint) -> str:
        source, parts = own.source, [repr(own.key), repr(self._key(own.multiplier)), repr(own.relation)]
        if not isinstance(source, Slack):
            parts.append(f"words={source.words!r}")
        elif source.entry in self._separable:
            parts.append(f"slack={self._key(source.entry)!r}")
        return f"Constrained({', '.join(parts + ['is_by_row=True'] * (self._own.row in own.axes))})"


def _factored(node: sp.Basic) -> sp.Basic:
    """Cases times the entries that have other indices than the conditions, so that a sum is a matrix product."""
    if not isinstance(node, sp.Piecewise):
        return node
    tested = {index for _, condition in node.args for index in free_indices(condition)}
    cases: dict[sp.Expr, list[sp.Expr]] = {}
    for k, (value, _) in enumerate(node.args):
        for term in sp.Add.make_args(value) if value != 0 else ():
            inside, outside = sp.sift(sp.Mul.make_args(term), lambda own: {*free_indices(own)} <= tested, binary=True)
            if not all(isinstance(factor, Entry) for factor in outside):  # It may be infinite in another case.
                return node
            cases.setdefault(sp.Mul(*outside), [sp.S.Zero] * len(node.args))[k] += sp.Mul(*inside)
    conditions = [condition for _, condition in node.args]
    return sp.Add(*(factor * sp.Piecewise(*zip(values, conditions, strict=True)) for factor, values in cases.items()))


def _without_overflow(node: sp.Basic) -> sp.Basic:
    """exp(u)/(1 + exp(u)) as exp(u - log(1 + exp(u))), and sinh/cosh as tanh."""
    if not node.is_Mul:
        return node
    powers = dict(factor.as_base_exp() if factor.is_Pow else (factor, sp.S.One) for factor in node.args)
    for base, power in ((base, power) for base, power in powers.items() if power.is_negative):
        if isinstance(base, sp.cosh) and powers.get(sp.sinh(*base.args)) == -power:
            node *= (sp.tanh(*base.args) * base / sp.sinh(*base.args)) ** -power
        growing = [factor for factor in sp.Mul.make_args(node) if isinstance(factor, sp.exp)]
        if (
            growing
            and base.is_Add
            and base.has(sp.exp)
            and all(term.is_nonnegative or isinstance(term, sp.exp) for term in base.args)
        ):
            exponent = sp.Add(*(factor.args[0] for factor in growing), power * sp.log(base))
            node = sp.Mul(node / sp.Mul(*growing) / base**power, sp.exp(exponent, evaluate=False), evaluate=False)
    return node
