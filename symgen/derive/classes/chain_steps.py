"""The steps of a hidden Markov model's sheet."""

from collections.abc import Callable

import sympy as sp

from symgen.derive.classes.em_steps import E_STEP, M_STEP, EmSteps
from symgen.derive.classes.notation import ClassNotation
from symgen.record.steps import Detail, Evidence, Step, line, say
from symgen.record.written import ArgMax, Given, MaxOver, Partial, Probability, WholeNumbers

LIKELIHOOD = "The likelihood, by the forward pass"
PATH = "The most probable path"


class ChainSteps(EmSteps):
    def __init__(self, notation: ClassNotation) -> None:
        super().__init__(notation, "state", ("gamma", "r", "tau"), is_chain=True)
        wishes = (("A", "B", "P"), ("alpha", "a", "u"), ("beta", "b", "v"), ("xi", "zeta", "chi"), ("delta", "m", "w"))
        self.moves, self.forward, self.backward, self.pairs, self.best = (
            sp.IndexedBase(self.write.names.fresh(*names)) for names in wishes
        )
        self.moves_hat = sp.IndexedBase(self.write.names.marked(self.moves.name, "hat"))
        self.i, self.n, self.k, self.next = self.write.i, self.write.n, notation.k, notation.other
        self.steps_between = (self.i, 1, self.n - 1)

    def _arrays(self) -> dict[str, Callable[..., sp.Expr]]:
        return super()._arrays() | {
            "initial": lambda label: self.notation.pi[label],
            "transitions": lambda *labels: self.moves[labels],
            "xi": lambda row, *labels: self.pairs[row - 1, *labels],
        }

    def transition_update(self) -> sp.Expr:
        return self.update("transitions")

    def steps(self) -> list[Step]:
        notation, i, k, z = self.notation, self.i, self.k, self.z
        opening = say(
            "Hidden states {} form a Markov chain, with {} and {}. Given the states, the observations are independent, "
            "and one in state {} has the {}",
            line(z[i], "in", WholeNumbers(1, notation.count)),
            line(Probability(sp.Eq(z[1], k)), "=", notation.pi[k]),
            line(Probability(Given(sp.Eq(z[i + 1], self.next), sp.Eq(z[i], k))), "=", self.moves[k, self.next]),
            k,
            self.distribution,
        )
        return [
            *notation.model_steps(opening, "state"),
            *self._likelihood(),
            *self._e_step(),
            *self._m_step(),
            *self._path(),
            *self.outcome(),
        ]

    def _likelihood(self) -> list[Step]:
        notation, write, i, k, z, alpha = self.notation, self.write, self.i, self.k, self.z, self.forward
        path = (
            notation.pi[z[1]]
            * sp.Product(self.moves[z[i], z[i + 1]], self.steps_between)
            * sp.Product(self.emission(z[i], i), write.rows)
        )
        complete = line(sp.Symbol(write.names.fresh(f"{write.likelihood}_{notation.complete}")), "=", path)
        reason = say(
            "The likelihood sums this over all {} paths. Let {} be the joint density of the first {} observations and "
            "of {}. The future depends on the past only through the present state, so the sum takes {} short steps:",
            notation.count**self.n,
            alpha[i, k],
            i,
            line(z[i], "=", k),
            self.n,
        )
        lines = (
            line(alpha[1, k], "=", notation.pi[k] * self.emission(k, sp.S.One)),
            line(
                alpha[i + 1, self.next],
                "=",
                self.emission(self.next, i + 1) * sp.Sum(alpha[i, k] * self.moves[k, self.next], notation.each),
            ),
            line(write.likelihood, "=", sp.Sum(alpha[self.n, k], notation.each)),
        )
        return [
            Step(
                LIKELIHOOD,
                "complete data",
                ("If the states were seen, the complete-data likelihood would be",),
                (complete,),
            ),
            Step(LIKELIHOOD, "forward", reason, lines, evidence=Evidence.PROVED, boxed=True, detail=Detail.BRIEF),
        ]

    def _e_step(self) -> list[Step]:
        notation, write, i, k, alpha, beta = self.notation, self.write, self.i, self.k, self.forward, self.backward
        onward = self.moves[k, self.next] * self.emission(self.next, i + 1) * beta[i + 1, self.next]
        backward = (line(beta[self.n, k], "=", 1), line(beta[i, k], "=", sp.Sum(onward, notation.each_other)))
        posteriors = (
            line(self.in_class(i), "=", alpha[i, k] * beta[i, k] / write.likelihood),
            line(self.pairs[i, k, self.next], "=", alpha[i, k] * onward / write.likelihood),
        )
        bound = line(self.bound, "=", self.terms("initial", "transitions", "emission"))
        return [
            Step(
                E_STEP,
                "backward",
                say(
                    "Likewise, let {} be the density of the observations after step {}, given {}:",
                    beta[i, k],
                    i,
                    line(self.z[i], "=", k),
                ),
                backward,
                evidence=Evidence.PROVED,
                detail=Detail.BRIEF,
            ),
            Step(
                E_STEP,
                "posteriors",
                say(
                    "Given all the observations, the probabilities of state {} at step {}, and of a move from it to "
                    "state {}, are",
                    k,
                    i,
                    self.next,
                ),
                posteriors,
                evidence=Evidence.PROVED,
                boxed=True,
                detail=Detail.BRIEF,
            ),
            Step(
                E_STEP,
                "bound",
                say(
                    "By Jensen's inequality, {} is at least the expected complete-data log-likelihood below, plus a "
                    "term free of the parameters. The two are equal at the current parameters.",
                    line(write.ell, "=", sp.log(write.likelihood)),
                ),
                (bound,),
                evidence=Evidence.PROVED,
            ),
        ]

    def _m_step(self) -> list[Step]:
        notation, write, k = self.notation, self.write, self.k
        move, multiplier = self.moves[k, self.next], sp.IndexedBase(self.multiplier)[k]
        count, row = self.count("transitions"), sp.Sum(move, notation.each_other)
        lines = (
            line(write.lagrangian, "=", self.bound - sp.Sum(multiplier * (row - 1), notation.each)),
            line(Partial(write.lagrangian, move), "=", count / move - multiplier, "=", 0),
        )
        closing = say(
            "Summing over {} gives {}, the expected number of moves out of state {}. One more multiplier settles the "
            "initial probabilities in the same way.",
            self.next,
            line(multiplier, "=", sp.Sum(self.in_class(self.i), self.steps_between)),
            k,
        )
        several = say(
            "With several sequences, each sum runs over all of them, and {} is the mean over their first steps.",
            notation.pi_hat[k],
        )
        return [
            *self.emission_steps(),
            Step(
                M_STEP,
                "lagrangian",
                say("The moves out of each state must meet {}, and take their own multiplier:", line(row, "=", 1)),
                lines,
                evidence=Evidence.PROVED,
            ),
            Step(M_STEP, "multiplier", closing, evidence=Evidence.PROVED),
            *self.result(
                line(notation.pi_hat[k], "=", self.update("initial")),
                line(self.moves_hat[k, self.next], "=", self.transition_update()),
            ),
            Step(M_STEP, "sequences", several),
        ]

    def _path(self) -> list[Step]:
        i, k, delta = self.i, self.k, self.best
        reach, star = (
            delta[i, k] * self.moves[k, self.next],
            sp.IndexedBase(self.write.names.marked(self.z.name, "hat")),
        )
        forward = (
            line(delta[1, k], "=", self.forward[1, k]),
            line(delta[i + 1, self.next], "=", self.emission(self.next, i + 1) * MaxOver(reach, k)),
        )
        back = (
            line(star[self.n], "=", ArgMax(delta[self.n, k], k)),
            line(star[i], "=", ArgMax(reach.xreplace({self.next: star[i + 1]}), k)),
        )
        return [
            Step(
                PATH,
                "viterbi",
                say(
                    "Viterbi's algorithm is the forward pass with the greatest term in place of the sum. Then {} is "
                    "the joint density of the best path that is in state {} at step {}:",
                    delta[i, k],
                    k,
                    i,
                ),
                forward,
                evidence=Evidence.PROVED,
                detail=Detail.BRIEF,
            ),
            Step(
                PATH,
                "backtrack",
                ("Read the path off backwards:",),
                back,
                evidence=Evidence.PROVED,
                detail=Detail.BRIEF,
            ),
        ]
