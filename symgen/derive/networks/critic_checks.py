"""The best critic by numerical search, on two densities over a few points, for checks and for students' answers."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import sympy as sp
from scipy import optimize, special

from symgen.derive.joint.checker import require_close
from symgen.infer.networks import Losses
from symgen.model.joint import Joint
from symgen.record.steps import Prose
from symgen.runtime.numerics.transform import Transform
from symgen.solve.networks.critic import BestCritic
from symgen.teach.joint.question import JointQuestion, TrialCase, Variant
from symgen.verify.evaluate import mp, value_of

_DATA = np.array([1.37, 0.11, 2.3, 0.83, 0.39, 1.9, 0.05, 1.05])
_GENERATED = np.array([0.52, 1.71, 0.09, 1.13, 0.67, 1.27, 2.45, 0.16])
"""Densities under a measure that gives the points equal mass, so that each has the mean one."""
_COORDINATES = np.sinh(np.linspace(-5, 5, 201))
_TOLERANCE = 1e-6
_SUBSCRIPT = r"\bp_(?:\{{(?:\\\w+\{{)?(?:{0})\}}?\}}|(?:{0})\b)"
_DENSITY = r"((?:[^()|‖]|\([^()]*\)){1,80}?)"
_KULLBACK_LEIBLER = re.compile(
    r"(?:D_)?\{?(?:\\\w+\{)?KL\}*(?:\\left)?\(" + _DENSITY + r"(?:\|\||\\\||‖)" + _DENSITY + r"(?:\\right)?\)"
)


class CriticChecker:
    def __init__(self, losses: Losses, best: BestCritic) -> None:
        self.p, self.g, self._losses, self._best = _DATA, _GENERATED, losses, best
        self.scores, self.values = np.transpose([self._search(p, g) for p, g in zip(self.p, self.g, strict=True)])
        self.distances = _distances(self.p, self.g)
        require_close(self._at(best.score), self.scores, "the best critic", tolerance=_TOLERANCE)
        require_close(self._at(best.value), self.values, "the value at the best critic", tolerance=_TOLERANCE)
        least = float(best.least)
        require_close(least, self._search(1.0, 1.0)[1], "the value where the densities agree", tolerance=_TOLERANCE)
        require_close(np.minimum(self._at(best.excess), 0), 0, "the negative part of the divergence's integrand")

    def _at(self, expr: sp.Expr, generated: np.ndarray = _GENERATED) -> np.ndarray:
        points = ({self._best.p.name: p, self._best.g.name: g} for p, g in zip(self.p, generated, strict=True))
        return np.array([value_of(expr, point) for point in points], float)

    def _search(self, p: float, g: float) -> tuple[float, float]:
        """On a grid, and then between the best point's neighbours, by the user's own formulas."""
        losses = self._losses
        low, high = float(losses.space.low), float(losses.space.high)

        def objective(score: Any) -> Any:
            value = sum(
                w * value_of(loss, {losses.score.name: score}) for w, loss in ((p, losses.real), (g, losses.fake))
            )
            return value if mp.isfinite(value) else -mp.inf

        grid = np.unique(Transform(low, high).value(_COORDINATES))
        levels = [objective(score) for score in grid]
        k = max(range(len(grid)), key=levels.__getitem__)
        around = grid[max(k - 1, 0)] - grid[k], grid[min(k + 1, len(grid) - 1)] - grid[k]
        found = optimize.minimize_scalar(
            lambda step: float(levels[k] - objective(grid[k] + step)), bounds=around, options={"xatol": 1e-12}
        )
        return grid[k] + found.x, float(levels[k]) - found.fun

    def kullback_leibler(self, of: sp.Expr, to: sp.Expr) -> float:
        return float(np.mean(special.rel_entr(self._at(of), self._at(to))))

    def pointwise_question(self, name: str, joint: Joint, prompt: Prose, value: sp.Expr) -> JointQuestion:
        points = [{self._best.p.name: p, self._best.g.name: g} for p, g in zip(self.p, self.g, strict=True)]
        return _question(name, joint, prompt, points, self._at(value))

    def distance_question(self, name: str, joint: Joint, prompt: Prose) -> JointQuestion:
        """The densities are vectors of probabilities, for an answer that sums over them."""
        others, count = [np.roll(self.g, k) for k in range(3)], len(self.p)
        points = [
            _distances(self.p, g) | {self._best.p.name: self.p / count, self._best.g.name: g / count} for g in others
        ]
        return _question(name, joint, prompt, points, [self._at(self._best.value, g).mean() for g in others])


def _distances(p: np.ndarray, g: np.ndarray) -> dict[str, float]:
    """By their definitions."""
    middle = (p + g) / 2
    return {"JS": np.mean(special.rel_entr(p, middle) + special.rel_entr(g, middle)) / 2, "TV": np.mean(abs(p - g)) / 2}


def _question(name: str, joint: Joint, prompt: Prose, points: Sequence[Any], results: Any) -> JointQuestion:
    def case(point: Any, result: float) -> TrialCase:
        return TrialCase({**point, joint.rows.name: 1}, lambda _: result)

    cases = cache(lambda: [case(*pair) for pair in zip(points, results, strict=True)])
    return JointQuestion(name, joint, prompt, [Variant(cases)], is_value=True)


def in_plain_names(typed: str, p: str, g: str, data: Sequence[str]) -> str:
    """Books write p_data(x), p_g(x), JSD(p || g) and KL(p || g)."""

    def summed(found: re.Match[str]) -> str:
        of, to = (re.sub(rf"(?<![A-Za-z])({re.escape(p)}|{re.escape(g)})\b", r"\1_j", own) for own in found.groups())
        return f"(sum_j (({of}) log(({of})/({to}))))"

    typed = re.sub(_SUBSCRIPT.format("data|real|r|d"), p, typed)
    typed = re.sub(_SUBSCRIPT.format("model|gen|fake|g|G"), g, typed)
    typed = re.sub(rf"\b({re.escape(p)}|{re.escape(g)})\((?:{'|'.join(map(re.escape, data))})\)", r"\1 ", typed)
    typed = _KULLBACK_LEIBLER.sub(summed, typed)
    return re.sub(r"(?:\\\w+\{)?\b(JS|TV)D?\b(?:\}(?=\())?(?:\([^()]*\))?", r" \1 ", typed)
