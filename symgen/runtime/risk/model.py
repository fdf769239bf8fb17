"""The quadratic model of a risk at a point, and its best step."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from symgen.runtime.errors import Breakdown
from symgen.runtime.joint.kernels import State
from symgen.runtime.risk.dual import by_multipliers
from symgen.runtime.risk.feasibility import require_feasible
from symgen.runtime.risk.flattening import Flattening
from symgen.runtime.risk.interior import Inequalities, interior_point, ridged_cholesky, weighted_gram
from symgen.runtime.risk.kernels import Constrained, RiskKernels

PROXIMAL = 1e-13
"""The least damping, for directions that the objective does not settle."""
_LEAST_WIDE = 64


class ModelStep(NamedTuple):
    step: np.ndarray
    multipliers: State
    is_solved: bool
    at_edge: np.ndarray
    """The entries that only an open end of their space stops."""


class LocalModel:
    """The state has the slacks at their least, and the multipliers that weigh the constraints' curvature."""

    def __init__(self, kernels: RiskKernels, flat: Flattening, state: State) -> None:
        self._kernels, self._flat, self._state = kernels, flat, state
        self.slopes, self.excesses = kernels.gradients(**state), kernels.excesses(**state)
        self.gradient, derivatives = flat.vector(self.slopes), kernels.jacobians(**state)
        self.jacobians = {key: flat.matrix(derivatives, key, np.size(value)) for key, value in self.excesses.items()}
        arrays = (self.gradient, *(own for own in self.jacobians.values() if own is not None))
        if not all(np.isfinite(own.sum()) for own in arrays):
            raise Breakdown("the objective has no derivative")
        self.is_convex = True

    def residual(self, multipliers: State) -> np.ndarray:
        """The Lagrangian's gradient."""
        pulls = (np.ravel(multipliers[key]) @ own for key, own in self.jacobians.items() if own is not None)
        return sum(pulls, self.gradient)

    def prepare(self, level: float) -> None:
        kernels, flat = self._kernels, self._flat
        blocks, self._level = kernels.hessians(**self._state), level
        upper = np.zeros((flat.size, flat.size))
        for key, own in flat.slices.items():
            flat.matrix(blocks, key, own.stop - own.start, upper[own])
        self._is_diagonal = np.count_nonzero(upper != 0) == np.count_nonzero(upper.diagonal())
        whole = upper if self._is_diagonal else np.triu(upper) + np.triu(upper, 1).T
        self._hessian = whole if np.isfinite(whole.sum()) else np.nan_to_num(whole, posinf=0, neginf=0)
        self._linear = self.gradient.copy()
        self._known = {key: np.zeros(np.size(value)) for key, value in self.excesses.items()}
        """The multipliers that no programme is needed for."""
        self._sets: list[tuple[list[Constrained], Any, Inequalities]] = []
        for slack in dict.fromkeys(member.slack for member in kernels.constraints if member.slack):
            self._add_slack(slack, [member for member in kernels.constraints if member.slack == slack])
        for member in (member for member in kernels.constraints if not member.slack and member.relation != "="):
            values, jacobian = np.ravel(self.excesses[member.key]), self._jacobian(member)
            if (is_live := jacobian.any(axis=1) | (values > 0)).any():
                kept = slice(None) if is_live.all() else is_live
                self._sets.append(([member], kept, Inequalities(values[None, kept], [jacobian[kept]])))
        self._equalities = [own for own in kernels.constraints if own.relation == "="]
        self._find_metric()

    def _jacobian(self, own: Constrained) -> np.ndarray:
        found = self.jacobians[own.key]
        return np.zeros((np.size(self.excesses[own.key]), self._flat.size)) if found is None else found

    def _add_slack(self, key: str, members: list[Constrained]) -> None:
        slope, curvature = (np.ravel(self.slopes[name]) for name in (key, f"{key}:{key}"))
        values = np.array([np.ravel(self.excesses[own.key]) for own in members])
        last = max(k for k, own in enumerate(members) if self.jacobians[own.key] is not None or not k)
        jacobians = [*map(self._jacobian, members[: last + 1])]
        self.is_convex &= bool(slope.min() >= 0 and curvature.min() >= 0)
        curvature = np.where(np.isfinite(curvature) & (curvature > 0), curvature, 0)
        slope = np.where(np.isfinite(slope), slope, 1e6 * max(slope[np.isfinite(slope)].max(initial=0), 1))
        kept: Any = (slope > 0) | ((slope == 0) & (curvature > 0))
        for k, own in enumerate(members) if not kept.all() else ():  # There the greatest piece stands for the slack.
            self._known[own.key] = np.where(~kept & (values.argmax(axis=0) == k), slope, 0)
            self._linear += self._known[own.key] @ jacobians[k] if k < len(jacobians) else 0
        if kept.any():
            kept = slice(None) if kept.all() else kept
            pieces = Inequalities(values[:, kept], [own[kept] for own in jacobians], slope[kept], curvature[kept])
            self._sets.append((members, kept, pieces))

    def _find_metric(self) -> None:
        """The weights of the inequalities in it, and each unknown's scale."""
        grams: list[Any] = [sum(np.einsum("ij,ij->j", j, j) for j in own.jacobians) for *_, own in self._sets]
        curvature, pull = abs(self._hessian.diagonal()).sum(), np.linalg.norm(self._linear)
        self._weights = []
        for (members, _, own), gram in zip(self._sets, grams, strict=True):
            stiffness = gram.sum() or 1.0
            guess = max(curvature / stiffness, pull / np.sqrt(stiffness * own.values.size) / own.spread)
            guess = guess if own.slope is None else np.mean(own.slope / own.spread + own.curvature)
            seen = np.mean([np.mean(self._state[member.key]) for member in members[: len(own.jacobians)]]) / own.spread
            self._weights.append(seen if seen > 0 else guess or 1.0)
        vars(self).pop("_metric", None)
        self.scales = sum(map(np.multiply, self._weights, grams), abs(self._hessian.diagonal()))
        self.scales = np.where(self.scales > 0, self.scales, self._linear**2 / (abs(self._level) or 1))
        self.scales = np.where(self.scales > 0, self.scales, 1.0)
        if not (self._kernels.is_convex or self._is_diagonal and self._hessian.diagonal().min() >= 0):
            units = np.sqrt(np.outer(self.scales, self.scales))
            curvatures, axes = np.linalg.eigh(self._hessian / units)
            if curvatures[0] < -1e-10:
                self.is_convex, self._hessian = False, (axes * abs(curvatures)) @ axes.T * units

    @cached_property
    def _metric(self) -> np.ndarray:
        """The curvature that the inequalities will seem to have on the way, as an upper triangle."""
        pairs = zip(self._sets, self._weights, strict=True)
        grams = (weight * weighted_gram(own, 1.0) for (*_, pieces), weight in pairs for own in pieces.jacobians)
        return sum(grams, np.zeros(self._hessian.shape))

    def is_weak_along(self, step: np.ndarray) -> bool:
        """Whether its curvature is a tiny share of what its entries have one at a time."""
        return bool(
            step @ (self._hessian + self._metric + np.triu(self._metric, 1).T) @ step < 1e-11 * step**2 @ self.scales
        )

    def rounding(self, point: np.ndarray, multipliers: State) -> float:
        """About how much of the objective rounding hides, as where a kink is a difference of large numbers."""
        sizes = abs(self.gradient) @ abs(point)
        for own in (own for own in self._kernels.constraints if self.jacobians[own.key] is not None):
            prices = abs(np.ravel(multipliers[own.key]))
            worth = np.ravel(self.slopes[own.slack]) if own.slack else prices
            sizes += worth[prices > 0] @ (abs(self._jacobian(own)[prices > 0]) @ abs(point))
        return 1e-15 * float(sizes)

    def best_move(self, damping: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> ModelStep:
        """`lowest` and `highest` bound each entry's step."""
        if np.isinf([lowest, highest]).all() and (move := self._move_by_multipliers(damping)):
            return move
        hessian, size = self._hessian + np.diag(damping + PROXIMAL * self.scales), self._flat.size
        basis, origin = self._basis(hessian + self._metric)
        sets, weights = [own for *_, own in self._sets], list(self._weights)
        limits = np.concatenate([lowest, -highest])
        if len(edges := np.flatnonzero(np.isfinite(limits))):
            rows = np.where(edges < size, -1, 1)[:, None] * np.eye(size)[edges % size] / abs(limits[edges, None])
            sets.append(Inequalities(-np.ones((1, len(edges))), [rows]))
            weights.append(np.mean(abs(self._linear[edges % size] * limits[edges])) or 1.0)
        gradient, inner = basis.T @ (self._linear + hessian @ origin), basis.T @ hessian @ basis
        step, prices, is_solved = gradient, [0 * own.values for own in sets], True
        if basis.size and not sets:
            step = -linalg.lapack.dpotrs(ridged_cholesky(inner), gradient)[0]
        # Multipliers that start far too small never recover.
        for boost in (1, 1e5, 1e10) if basis.size and sets else ():
            inside, guesses = [_in_basis(own, basis, origin) for own in sets], np.multiply(weights, boost)
            step, prices, is_solved = interior_point(inner, gradient, inside, guesses, self._level)
            if is_solved:
                break
            self._require_feasible(origin + basis @ step)
        step, multipliers = origin + basis @ step, self._multipliers(prices)
        if self._equalities:
            rows = np.vstack([*map(self._jacobian, self._equalities)])
            rest = (
                self.residual(multipliers)
                + hessian @ step
                + (prices[-1][0] @ sets[-1].jacobians[0] if len(edges) else 0)
            )
            found = np.linalg.lstsq((rows / np.sqrt(self.scales)).T, -rest / np.sqrt(self.scales))[0]
            ends = np.cumsum([len(multipliers[own.key]) for own in self._equalities])
            multipliers |= {own.key: part for own, part in zip(self._equalities, np.split(found, ends), strict=False)}
            self._require_feasible(step)
        return ModelStep(
            step, self._shaped(multipliers), is_solved, edges[prices[-1][0] > 0] % size if len(edges) else edges
        )

    def _move_by_multipliers(self, damping: np.ndarray) -> ModelStep | None:
        """For a kink or two in each row, and many unknowns that all but one have a curvature of their own."""
        if self._equalities or len(self._sets) != 1 or not (self._is_diagonal and self.is_convex):
            return None
        own, curvatures = self._sets[0][2], self._hessian.diagonal() + damping + PROXIMAL * self.scales
        flat, is_wide = curvatures < 1e-9 * self.scales, max(_LEAST_WIDE, own.values.shape[1] / 4) <= self._flat.size
        if not is_wide or len(own.values) not in (2, 3) or np.any(own.curvature) or flat.sum() > 1:
            return None
        values, gradient, jacobians = own.values[:-1] - own.values[-1], self._linear, own.jacobians
        if len(jacobians) > len(values):
            gradient, jacobians = gradient + own.slope @ jacobians[-1], [j - jacobians[-1] for j in jacobians[:-1]]
        # Two pieces that are never both above the third are two kinks apart, as either side of a tube.
        if len(values) > 1 and (len(jacobians) < 2 or values.sum(axis=0).max() >= 0 or np.add(*jacobians).any()):
            return None
        jacobian, slopes = np.vstack(jacobians) if jacobians[1:] else jacobians[0], np.tile(own.slope, len(values))
        if not (found := by_multipliers(curvatures, gradient, values.ravel(), jacobian, slopes, flat)):
            return None
        self.weak, prices = np.empty((self._flat.size, 0)), found[1].reshape(values.shape)
        multipliers = self._multipliers([(*prices, own.slope - prices.sum(axis=0))])
        return ModelStep(found[0], self._shaped(multipliers), True, np.empty(0))

    def _multipliers(self, prices: Any) -> State:
        multipliers = {key: own.copy() for key, own in self._known.items()}
        for (members, kept, _), own in zip(self._sets, prices, strict=False):
            for member, price in zip(members, own, strict=True):
                multipliers[member.key][kept] = price
        return multipliers

    def _shaped(self, multipliers: State) -> State:
        return {key: own.reshape(np.shape(self.excesses[key]))[()] for key, own in multipliers.items()}

    def _basis(self, metric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates in which the metric is the identity, along the steps that meet the equalities."""
        basis = linalg.lapack.dtrtri(np.triu(ridged_cholesky(metric)))[0]
        self.weak = basis[:, self.scales * basis.diagonal() ** 2 > 0.01 / PROXIMAL]
        """Directions in which the damping is much of the curvature."""
        if not self._equalities:
            return basis, np.zeros(len(basis))
        rows = np.vstack([*map(self._jacobian, self._equalities)])
        excess = np.concatenate([np.ravel(self.excesses[own.key]) for own in self._equalities])
        units = 1 / np.sqrt(self.scales)
        lengths = np.linalg.norm(rows * units, axis=1).clip(min=1e-300)
        left, values, right = np.linalg.svd(rows * units / lengths[:, None], full_matrices=len(rows) < len(basis))
        rank = np.count_nonzero(values > 1e-11)
        origin = -units * (right[:rank].T @ (left[:, :rank].T @ (excess / lengths) / values[:rank]))
        free = units[:, None] * right[rank:].T
        whole = np.triu(metric) + np.triu(metric, 1).T
        return free @ linalg.lapack.dtrtri(np.triu(ridged_cholesky(free.T @ whole @ free)))[
            0
        ] if free.size else free, origin

    def _require_feasible(self, step: np.ndarray) -> None:
        stated = (own for own in self._kernels.constraints if not own.slack)
        if linear := {own: (self.excesses[own.key], self._jacobian(own)) for own in stated}:
            require_feasible(linear, self._flat.vector(self._state), step)

    def snapped(self, point: np.ndarray, multipliers: State) -> np.ndarray:
        """With each entry exactly at the bound or the kink that holds it alone, as for a lasso's zeros."""
        point = point.copy()
        for members, kept, own in self._sets:
            if len(members) > 2 or members[0].is_by_row:
                continue
            rows = own.jacobians[0] - (own.jacobians[1] if own.jacobians[1:] else 0)
            values = own.values[0] - (own.values[1] if members[1:] else 0)
            is_held = np.all([np.ravel(multipliers[member.key])[kept] > 0 for member in members], axis=0)
            for k in np.flatnonzero(is_held & (np.count_nonzero(rows, axis=1) == 1)):
                j = np.argmax(rows[k] != 0)
                point[j] -= (shift := values[k] / rows[k, j])
                point[j] *= abs(point[j]) > 1e-12 * abs(shift)
        return point + 0.0


def _in_basis(own: Inequalities, basis: np.ndarray, origin: np.ndarray) -> Inequalities:
    values = own.values.copy()
    for row, jacobian in zip(values, own.jacobians, strict=False) if origin.any() else ():
        row += jacobian @ origin
    return own._replace(values=values, jacobians=[(basis.T @ jacobian.T).T for jacobian in own.jacobians])
