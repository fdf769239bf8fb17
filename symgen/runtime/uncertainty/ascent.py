"""The greatest log-likelihood with some entries held: quasi-Newton steps that keep within every limit."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.numerics.quick import all_hold, any_holds
from symgen.runtime.numerics.rounding import EPSILON
from symgen.runtime.numerics.tolerances import (
    DROP_CONVERGED,
    DROP_ROUGH,
    FEASIBLE,
    LOGLIK_TIE,
    OPTIMUM_ERROR,
    SAME_OPTIMUM,
    SINGULAR,
    STEP_CONVERGED,
    TINY,
)
from symgen.runtime.numerics.transform import Transform
from symgen.runtime.uncertainty.curvature import Curvature

_PATH_NODES, _PATH_WEIGHTS = np.polynomial.legendre.leggauss(6)
_MOST_ENDS = 4


class ProfileOptimum(NamedTuple):
    drop: float
    """Below the maximum. Infinite where no point meets the limits, and NaN where the start has no likelihood."""
    place: np.ndarray
    metric: np.ndarray
    """Times its transpose, the inverse of the curvature that the ascent has learnt."""


class ConstrainedAscent:
    """A place is a point in standard errors from the estimate, in transformed coordinates: `origin + basis @ place`.

    The transform takes the logarithm or the logit of an entry that an open end distorts, and leaves the others.
    """

    def __init__(self, curvature: Curvature) -> None:
        self.curvature, self._limits, entries = curvature, curvature.limits, curvature.entries
        point, low, high = entries.point, entries.low, entries.high
        basis = np.hstack([curvature.along, curvature.off])
        jacobian = 1 / (1 / (point - low) + 1 / (high - point))
        distortion = np.linalg.norm(basis, axis=1) / jacobian
        is_open = entries.low_open & entries.high_open & ~entries.definite
        self.transformed = (distortion > 1e-3) & (distortion < 1e8) & is_open & ~self._limits.tied
        self._low, self._high = low, high
        self._has_ends = any_holds((np.isfinite(low) | np.isfinite(high)) & ~self.transformed)
        # On an open end itself the formula may be 0/0, so an entry that is not transformed stops just short of it.
        short = (
            np.minimum(STEP_CONVERGED * curvature.widths, np.nan_to_num(jacobian) / 2)
            * ~self.transformed
            * ~entries.definite
        )
        self._least, self._most = low + short * entries.low_open, high - short * entries.high_open
        self._onto = Transform(np.where(self.transformed, low, -np.inf), np.where(self.transformed, high, np.inf))
        self.origin, self.basis = self.transform(point), basis / np.where(self.transformed, jacobian, 1)[:, None]
        gradients = self._limits.gradients(point)
        self._watched = ~gradients[:, self.transformed].any(axis=1)
        self._gradients, self._any_limit = gradients[self._watched] @ self.basis, self._watched.any()
        rounding = 8 * EPSILON * abs(gradients[self._watched]) @ abs(point)
        self._slack = FEASIBLE * np.linalg.norm(self._gradients, axis=1) + rounding
        self.start = ProfileOptimum(0.0, np.zeros(basis.shape[1]), np.eye(basis.shape[1]))
        self._by_path, self.noise = False, 0.0
        self._measure_noise()

    def transform(self, point: np.ndarray) -> np.ndarray:
        return self._onto.coordinate(point)

    def point(self, transformed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And the transform's Jacobian there."""
        return self._onto.value(transformed), np.exp(self._onto.log_jacobian(transformed))

    def ascend(self, held: np.ndarray, values: np.ndarray, start: np.ndarray, metric: np.ndarray) -> ProfileOptimum:
        """With the entries `held` at `values`, which are in transformed coordinates."""
        profiled = self._by_gradients(held, values, start, metric)
        for _ in range(_MOST_ENDS if self._has_ends else 0):
            if not np.isfinite(profiled.drop) or (inside := self._off_an_end(held, values, profiled)) is None:
                break
            profiled = self._by_gradients(held, values, inside, profiled.metric)
        return profiled

    def _off_an_end(self, held: np.ndarray, values: np.ndarray, profiled: ProfileOptimum) -> np.ndarray | None:
        """A higher place just inside a closed end. On the end itself, the gradient may be zero by symmetry."""
        point, widths = self.origin + self.basis @ profiled.place, self.curvature.widths
        inwards = 1.0 * (point - self._low < SAME_OPTIMUM * widths) - (self._high - point < SAME_OPTIMUM * widths)
        inwards[held], inwards[self.transformed] = 0, 0
        # Many entries on their ends are the empty cells of a table, whose gradients tell all.
        for k in np.flatnonzero(inwards) if np.count_nonzero(inwards) <= _MOST_ENDS else ():
            for fraction in (0.3, 0.03):
                moved = np.append(held, k), np.append(values, point[k] + inwards[k] * fraction * widths[k])
                place = self._restored(*moved, profiled.place, self.start.metric)
                if (
                    place is not None
                    and self._fall(place, held, values)[0] < profiled.drop - DROP_CONVERGED - self.noise
                ):
                    return place
        return None

    def _by_gradients(
        self, held: np.ndarray, values: np.ndarray, start: np.ndarray, metric: np.ndarray
    ) -> ProfileOptimum:
        kinked = self.curvature.entries.likelihood.kinked
        metric = self.start.metric if kinked else metric
        if (place := self._restored(held, values, start, metric)) is None:
            return ProfileOptimum(np.inf, start, metric)
        drop, grad = self._fall(place, held, values)
        if len(held) == len(self.origin) or not np.isfinite(drop):
            return ProfileOptimum(drop if np.isfinite(drop) or len(held) == len(self.origin) else np.nan, place, metric)
        for _ in range(300 + 10 * len(place)):
            step, blocked = self._step(held, values, place, grad, metric, keep=True)
            gain = grad @ metric @ step if step is not None else np.nan
            if not gain > (LOGLIK_TIE if kinked else DROP_CONVERGED) + self.noise:
                return ProfileOptimum(drop - np.maximum(gain, 0) / 2, place, metric)
            if not (found := self._line_search(held, values, place, metric, step, drop, gain, blocked)):
                if kinked or gain < DROP_ROUGH + 100 * self.noise:
                    return ProfileOptimum(drop, place, metric)
                break
            length, place, drop, new_grad = found
            metric, grad = _updated(metric, length * step, (grad - new_grad) @ metric), new_grad
        return ProfileOptimum(np.nan, place, metric)

    def is_on_a_constraint(self, profiled: ProfileOptimum) -> bool:
        """Whether an edge of the support or a closed end stops the profile from going on."""
        point = np.clip(self.point(self.origin + self.basis @ profiled.place)[0], self._least, self._most)
        margins, count = self._limits.margins(point), self._limits.equalities
        nearness = 1e-5 * abs(self._limits.gradients(self.curvature.entries.point)) @ self.curvature.widths
        return bool(((margins <= nearness) & ~self._limits.open)[count:].any())

    def refusal(self, held: np.ndarray) -> SymgenError:
        return SymgenError(
            f"The likelihood could not be maximised with {listed([self.curvature.entries.name(k) for k in held[:6]])} "
            "held away from the estimate: it may be unbounded there. Use method='wald', add rows, or fix a parameter."
        )

    def _fall(self, place: np.ndarray, held: np.ndarray, values: np.ndarray) -> tuple[float, np.ndarray]:
        """The drop from the maximum, and the log-likelihood's gradient."""
        transformed = self.origin + self.basis @ place
        transformed[held] = values
        point, jacobian = self.point(transformed)
        point = np.minimum(np.maximum(point, self._least), self._most)
        if self._is_astray(point):
            return np.inf, place * np.nan
        loglik, gradient = self.curvature.evaluate(point)
        drop, grad = self.curvature.top - loglik, (gradient * jacobian).dot(self.basis)
        if self._by_path and drop < np.inf:
            way = point - (top := self.curvature.entries.point)
            drop = -_PATH_WEIGHTS @ [self.curvature.evaluate(top + way * (1 + t) / 2)[1] @ way for t in _PATH_NODES] / 2
        return drop if all_hold(np.isfinite(grad)) or len(held) == len(point) else np.inf, grad

    def _is_astray(self, point: np.ndarray) -> bool:
        """Whether a step that rounding has spoilt breaks a linear equality. Its log-likelihood would mean nothing."""
        if self._limits.curved or not (count := self._limits.equalities):
            return False
        return bool((abs(self._limits.margins(point)[:count]) > 1e4 * self._slack[:count]).any())

    def _measure_noise(self) -> None:
        """Where log-likelihoods are small differences of large terms, the integral of the gradient may keep more
        digits.
        """
        curvature, nothing = self.curvature, np.empty(0, int)
        way = np.cos(np.arange(len(self.start.place))) * (np.arange(len(self.start.place)) < curvature.along.shape[1])
        if curvature.entries.likelihood.kinked or not way.any():
            self.noise = curvature.rounding
            return
        both = []
        for self._by_path in (False, True):
            drops = [self._fall(0.003 * j * way / np.linalg.norm(way), nothing, nothing)[0] for j in (-2, -1, 1, 2)]
            scatter = max(abs(np.dot(drops, [1, -4, -4, 1])), abs(drops[0] + drops[3] - 0.006**2)) / 4
            self.noise = (scatter if scatter < np.inf else 0.0) + curvature.rounding * (not self._by_path)
            both.append(drops)
            if self._by_path and (apart := abs(np.subtract(both[0], drops)).max()) < DROP_CONVERGED:
                # What the two ways agree on is no rounding: the likelihood is far from a parabola.
                self._by_path, self.noise = False, apart + curvature.rounding
                return
            if self.noise < 1e-5:
                return
        if self.noise > 3e-3:
            raise SymgenError(
                "No profile interval was found: near the estimate the log-likelihood is lost to rounding. Centre and "
                "rescale the data, or use method='wald'."
            )

    def _line_search(
        self, held: np.ndarray, values: np.ndarray, place: np.ndarray, metric: np.ndarray, step: np.ndarray,
        drop: float, gain: float, blocked: bool,
    ) -> tuple[float, np.ndarray, float, np.ndarray] | None:  # fmt: skip
        """The weak Wolfe conditions, which let the metric learn a kink."""
        way, short, long, best = metric @ step, 0.0, np.inf, None
        length = min(1.0, 4 / (abs(self.basis @ way)[self.transformed].max(initial=0) + TINY))
        for _ in range(30):
            trial = place + length * way
            if self._any_limit and (self._limits.curved or length > 1):
                trial = self._restored(held, values, trial, metric)
            lower, grad = (np.inf, way) if trial is None else self._fall(trial, held, values)
            if lower < drop - 1e-4 * length * gain:
                short, best = length, (length, trial, lower, grad)
                if blocked or grad @ way < 0.9 * gain or length >= 16:
                    break
            else:
                long = length
            length = 2 * length if long == np.inf else (short + long) / 2 if short else long / 3
        return best

    def _restored(self, held: np.ndarray, values: np.ndarray, place: np.ndarray, metric: np.ndarray) -> Any:
        """The nearest place that meets the limits. None if there is none."""
        for _ in range(30):
            if (step := self._step(held, values, place, 0 * place, metric)[0]) is None:
                return None
            place = place + (way := metric @ step)
            if not self._limits.curved or abs(way).max() < OPTIMUM_ERROR:
                return place
        return None

    def _step(
        self, held: np.ndarray, values: np.ndarray, place: np.ndarray, grad: np.ndarray, metric: np.ndarray,
        keep: bool = False,
    ) -> tuple[Any, bool]:  # fmt: skip
        """Newton's step in the metric's units, under the linearised limits, and whether an inequality distortion it.

        With `keep` the place meets the limits already, and what rounding has left is not chased.
        """
        rows, step = self.basis[held], grad @ metric
        missing = 0 * values if keep else values - self.origin[held] - rows @ place
        if not self._any_limit and len(held) == 1:
            row = rows[0] @ metric
            return step + row * ((missing[0] - row @ step) / (row @ row)), False
        point, count = self.point(self.origin + self.basis @ place)[0], self._limits.equalities
        if self._limits.curved:  # A limit may have a pole at an end, as s/k has at k = 0.
            inside = np.clip(point, self._least, self._most)
            gradients = self._limits.gradients(inside)[self._watched]
            margins, gradients = (
                self._limits.margins(inside)[self._watched] + gradients @ (point - inside),
                gradients @ self.basis,
            )
        else:
            margins, gradients = self._limits.margins(point)[self._watched], self._gradients
        if not (np.isfinite(margins).all() and np.isfinite(gradients).all()):
            return None, False
        rows, missing = np.vstack([rows, gradients[:count]]) @ metric, np.append(missing, -margins[:count] * (not keep))
        sizes = np.linalg.norm(rows, axis=1) + TINY
        rows, missing = rows / sizes[:, None], missing / sizes
        inverse = rows.T if len(rows) == 1 else np.linalg.pinv(rows, 1e-11)
        step = step + inverse @ (missing - rows @ step)
        if (abs(rows @ step - missing) > 1e-6 * (1 + abs(missing).max(initial=0))).any():
            return None, False
        margins = np.maximum(margins[count:], 0) if keep else margins[count:]
        gradients, slack = gradients[count:], self._slack[count:]
        short, extra, met = -margins - gradients @ (metric @ step), 0 * step, np.zeros(len(gradients), bool)
        while (broken := ~met & (short - gradients @ (metric @ extra) > slack)).any():
            met |= broken
            normals = gradients[met] @ metric
            sizes = np.linalg.norm(normals, axis=1) + TINY
            needs = (short - slack / 2 * (not keep))[met]
            found = _least_distance((normals - normals @ inverse @ rows) / sizes[:, None], needs / sizes)
            if found is None:
                return None, True
            extra = found
        return step + extra, bool(met.any())


def _least_distance(normals: np.ndarray, needs: np.ndarray) -> np.ndarray | None:
    """The shortest x with normals @ x >= needs, by Lawson and Hanson's reduction to non-negative least squares."""
    size = needs.max()
    system, target = np.vstack([normals.T, needs / size]), np.eye(normals.shape[1] + 1)[-1]
    residual = system @ scipy.optimize.nnls(system, target, maxiter=30 * len(needs) + 100)[0] - target
    return -residual[:-1] / residual[-1] * size if residual[-1] < -SINGULAR else None


def _updated(metric: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS as a product, damped where the surface is not concave. Both vectors are in the metric's units."""
    square, concavity = step @ step, step @ change
    if concavity < 0.05 * square:
        change, concavity = change + (0.05 - concavity / square) * step, 0.05 * square
    return metric + (metric @ step)[:, None] * (step / np.sqrt(concavity * square) - change / concavity)
