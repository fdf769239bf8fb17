"""The same estimate of a set of probabilities, by the divergence from the empirical distribution."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Entry, free_indices, substituted
from symgen.algebra.nodes import holds
from symgen.algebra.tidy import tidy
from symgen.record.steps import Evidence, Step, line, say
from symgen.record.written import Divergence
from symgen.solve.maximise.problem import MAXIMUM, SOLUTION, Problem
from symgen.solve.maximise.strategies.lagrange import LagrangeMove


@dataclass(frozen=True)
class DivergenceMove(LagrangeMove):
    """Applies where the log-likelihood is a sum of counts times the logarithms of probabilities."""

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> LagrangeMove | None:
        move = super().find(problem, parameter)
        if move is None or substituted(move.constraint.excess, dict.fromkeys(move.solved, sp.S.Zero)) != -1:
            return None
        for probability in move.solved:
            count = tidy(problem.score(probability) * probability, problem.signs)
            if derivative(move.constraint.excess, probability) != 1 or holds(count, problem.unknowns):
                return None
        return move

    def _shares(self) -> dict[sp.Expr, sp.Expr]:
        """The empirical share that goes with each written probability."""
        write = self.problem.write
        q = sp.IndexedBase(write.names.kept(self.constraint, "q", "r", "s"))
        written = [write.plain(probability) for probability in self.solved]
        return {p: q[p.indices] if isinstance(self.parameter, Entry) else q[k + 1] for k, p in enumerate(written)}

    def _summed(self, term: sp.Lambda) -> sp.Expr:
        """Over one distribution's outcomes."""
        total = sp.Add(*(term(p, q) for p, q in self._shares().items()))
        if not isinstance(self.parameter, Entry):
            return total
        last = self.parameter.indices[-1]
        return sp.Sum(total, (self.problem.write.plain(last), 1, self.problem.write.plain(last.size)))

    def _weighted(self, written: sp.Expr) -> sp.Expr:
        """Times each distribution's count, and summed over the distributions."""
        written, write = self.problem.total(self.multiplier) * written, self.problem.write
        for index in free_indices(self.constraint.excess):
            written = sp.Sum(written, (write.plain(index), 1, write.plain(index.size)))
        return written

    def _divergence(self) -> sp.Expr:
        write, q = self.problem.write, next(iter(self._shares().values())).base
        if not isinstance(self.parameter, Entry):
            return Divergence(q.label, sp.Tuple(*self._shares()))
        rows = [write.plain(index) for index in free_indices(self.constraint.excess)]
        names = (q.label, write.whole(self.parameter))
        return Divergence(*(sp.IndexedBase(name)[*rows] if rows else name for name in names))

    def solution(self) -> list[Step]:
        problem = self.problem
        p, q = sp.Dummy(), sp.Dummy()
        fractions = tuple(
            line(fraction, "=", problem.mean(value))
            for fraction, value in zip(self._shares().values(), self.solved.values(), strict=True)
        )
        rest = problem.total(sp.Add(*(t for t in sp.Add.make_args(problem.objective) if not holds(t, self.solved))))
        cross, gap, own = (
            self._weighted(self._summed(sp.Lambda((p, q), q * sp.log(ratio)))) for ratio in (p, q / p, q)
        )
        lines = (
            line(problem.label, "=", cross + rest),
            line(None, "=", -gap + own + rest, note=say("add and subtract {}", own)),
            line(None, "=", -self._weighted(self._divergence()) + own + rest, note="by the definition of KL"),
        )
        words = say(
            "The parameters appear only in the divergence, which has a minus sign. So maximising {} is "
            "minimising the divergence, which is least when the two distributions agree:",
            problem.label,
        )
        return [
            Step(SOLUTION, "empirical distribution", ("Write the empirical distribution as",), fractions),
            Step(
                SOLUTION,
                "divergence",
                ("Then, taking as zero the terms of outcomes that were never seen,",),
                lines,
                evidence=Evidence.PROVED,
            ),
            Step(
                SOLUTION,
                "least divergence",
                words,
                tuple(self.conclusion(parameter=u) for u in self.solved),
                evidence=Evidence.PROVED,
            ),
        ]

    def proof(self) -> list[Step]:
        p, q, t = sp.Dummy(), sp.Dummy(), sp.Symbol(self.problem.write.names.kept("ratio", "t", "u", "v"))
        chain = line(
            -self._divergence(),
            "=",
            self._summed(sp.Lambda((p, q), q * sp.log(p / q))),
            "<=",
            self._summed(sp.Lambda((p, q), p - q)),
            "=",
            0,
        )
        reason = say(
            "Since {}, with equality only at {}, Gibbs' inequality follows:",
            line(sp.log(t), "<=", t - 1),
            line(t, "=", 1),
        )
        closing = (
            "So the divergence is zero only when the distributions agree. An outcome that was never seen gets "
            "probability zero, on the boundary."
        )
        return [
            Step(MAXIMUM, "gibbs", reason, (chain,), evidence=Evidence.PROVED),
            Step(MAXIMUM, "boundary", (closing,), evidence=Evidence.PROVED),
        ]
