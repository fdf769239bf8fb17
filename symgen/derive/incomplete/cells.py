"""EM for counts in a few cells, some of which merge cells that would make the estimates easy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.algebra.signs import Signs
from symgen.algebra.tidy import factored, shortest, upright
from symgen.record.written import InOrder, Ratio


@dataclass(frozen=True)
class Cell:
    """Of the complete data."""

    count: sp.Symbol
    probability: sp.Expr
    observed: sp.Symbol
    """The count of the observed cell that it lies in."""


class CellTable:
    """Each complete cell's probability is a product of powers of factors that are linear in the parameters."""

    def __init__(
        self,
        write: Any,
        ell: sp.Symbol,
        x: sp.Expr,
        table: Mapping[sp.Expr, Sequence[sp.Expr]],
        signs: Signs,
        params: Sequence[sp.Symbol],
        constraints: Sequence[sp.Expr] = (),
    ) -> None:
        """`table` has the complete cells' probabilities by observed value, and `constraints` what must be zero."""
        self._write, self._ell, self._x, self._signs = write, ell, x, signs
        self.params, self._constraints, fresh = list(params), list(constraints), write.names.fresh
        self.counts = {value: sp.Symbol(fresh(f"{write.n.name}_{abs(value)}")) for value in table}
        self._q, self._complete, letter = (
            sp.Symbol(write.names.kept("Q", "Q", "cal_Q")),
            sp.Symbol(fresh(f"{ell}_c")),
            fresh("y", "m", "w"),
        )
        self.cells = [
            Cell(
                sp.Symbol(fresh(f"{letter}_{abs(value)}_{k}")) if parts[1:] else self.counts[value],
                part,
                self.counts[value],
            )
            for value, parts in table.items()
            for k, part in enumerate(parts, 1)
        ]
        self._hidden = [cell for cell in self.cells if cell.count != cell.observed]
        self._powers: dict[sp.Expr, sp.Expr] = {}
        """For each factor, the count that multiplies its logarithm."""
        for cell in self.cells:
            for base, power in (own.as_base_exp() for own in sp.Mul.make_args(self._product(cell.probability))):
                if base.has(*params):
                    self._powers[base] = self._powers.get(base, sp.S.Zero) + power * cell.count
        self._powers = dict(sorted(self._powers.items(), key=lambda pair: sp.default_sort_key(pair[0])))

    def _product(self, expr: sp.Expr) -> sp.Expr:
        """With each bracket positive, and its number outside."""
        factors = []
        for base, power in (own.as_base_exp() for own in sp.Mul.make_args(factored(expr))):
            sign = -1 if base.is_Add and (self._signs.of(base) or sp.sign(base.as_coeff_Add()[0])) == -1 else 1
            factors += [sp.S(sign) ** power, (sign * base) ** power]
        number, rest = sp.sift(factors, lambda factor: factor.is_number, binary=True)
        return sp.Mul(*rest) if sp.Mul(*number) == 1 else sp.Mul(sp.Mul(*number), *rest, evaluate=False)

    def _chance(self, observed: sp.Symbol) -> sp.Expr:
        return InOrder(*(cell.probability for cell in self.cells if cell.observed == observed))

    @cached_property
    def _eliminated(self) -> dict[sp.Symbol, sp.Expr]:
        """The last parameters, by the constraints."""
        last = self.params[len(self.params) - len(self._constraints) :]
        if not last or not all(map(self._is_linear, self._constraints)):
            return {}
        return dict(zip(last, next(iter(sp.linsolve(self._constraints, last)), ()), strict=False))

    def _is_linear(self, expr: sp.Expr) -> bool:
        return all(expr.diff(own).is_number for own in self.params)

    @cached_property
    def groups(self) -> list[dict[sp.Expr, sp.Expr]] | None:
        """The factors that share parameters, each with the multiple that makes them sum to one."""
        free = {base: base.xreplace(self._eliminated) for base in self._powers}
        if len(self._eliminated) != len(self._constraints) or not all(map(self._is_linear, free.values())):
            return None
        linked: list[list[sp.Expr]] = []
        for base, own in free.items():
            near = [group for group in linked if any(own.free_symbols & free[other].free_symbols for other in group)]
            linked = [*(group for group in linked if group not in near), [*(b for group in near for b in group), base]]
        found = []
        for group in linked:
            unknowns, scales = sp.Tuple(*map(free.get, group)).free_symbols, [sp.Dummy() for _ in group]
            excess = sum(scale * free[base] for scale, base in zip(scales, group, strict=True)) - 1
            solution = next(iter(sp.linsolve(sp.Poly(excess, *unknowns).coeffs(), scales)), ())
            if len(group) != len(unknowns) + 1 or not solution or not all(own.is_positive for own in solution):
                return None
            found.append(dict(zip(group, solution, strict=True)))
        return found if sum(len(group) - 1 for group in found) == len(self.params) - len(self._eliminated) else None

    def _total(self, bases: Sequence[sp.Expr]) -> sp.Expr:
        """Of their counts, through the observed counts and the sample size where that is shorter."""
        total = sp.Add(*(self._powers[base] for base in bases))
        for count in self.counts.values():
            parts = [cell.count for cell in self._hidden if cell.observed == count]
            shared = min((total.coeff(part) for part in parts), default=0)
            total += shared * (count - sp.Add(*parts))
        each = {total.coeff(count) for count in self.counts.values()}
        return (
            each.pop() * self._write.n if len(each) == 1 and not total.has(*(c.count for c in self._hidden)) else total
        )

    @cached_property
    def updates(self) -> dict[sp.Symbol, sp.Expr]:
        """In the complete counts."""
        shares = {base: sp.Dummy() for base in self._powers}
        values, kept = dict[sp.Expr, sp.Expr](), []
        for group in self.groups or ():
            values |= {shares[b]: Ratio(self._powers[b], scale * self._total([*group])) for b, scale in group.items()}
            kept += sorted(group, key=lambda base: not base.is_Symbol)[:-1]
        equations = [base - shares[base] for base in kept] + self._constraints
        (solution,) = sp.linsolve(equations, self.params)
        found = dict(zip(self.params, solution, strict=True)) | {b: shares[b] for b in shares if b.is_Symbol}
        return {parameter: value.xreplace(values) for parameter, value in found.items()}

    @cached_property
    def expected(self) -> dict[sp.Symbol, sp.Expr]:
        """Each hidden count's expectation."""
        return {cell.count: cell.observed * self._share(cell) for cell in self._hidden}

    def _share(self, cell: Cell) -> sp.Expr:
        ratio = cell.probability / sp.Add(*self._chance(cell.observed).args)
        return shortest(upright(factored(ratio), self._signs), ratio)

    @property
    def _log_likelihood(self) -> sp.Expr:
        return InOrder(*(count * sp.log(self._chance(count)) for count in self.counts.values()))
