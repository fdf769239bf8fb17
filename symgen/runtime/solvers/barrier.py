"""A maximum on the boundary of a link's domain, as where a fitted risk is 1, by a logarithmic barrier."""

from dataclasses import replace
from typing import Any

import numpy as np

from symgen.runtime.data.rows import Outer, Rows
from symgen.runtime.numerics.tolerances import DIFFERENCE_STEP
from symgen.runtime.solvers.newton import NewtonAscent, Optimum
from symgen.runtime.solvers.surface import Surface

_WEIGHTS = (1e-3, 1e-5, 1e-7, 1e-9)
_FLOOR = 1e-150
"""A margin may be zero in some row whatever the parameters, as at a dose of zero."""


class _Penalised(Surface):
    """Plus `weight` times the mean logarithm of the margins. Their Jacobian is by differences over `steps`."""

    def __init__(self, surface: Surface, weight: float, steps: np.ndarray) -> None:
        super().__init__(self._loglik, self._derivatives, surface.ranges, surface.rows, batched=False)
        assert surface.domain
        self._plain, self._margins, self._weight, self._steps = surface, surface.domain, weight, steps

    def loglik_noise(self, point: np.ndarray) -> float:
        return self._plain.loglik_noise(point)

    def grad_noise(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._plain.grad_noise(point)

    def _loglik(self, rows: Rows, *point: float) -> float:
        def terms(*columns: np.ndarray) -> tuple[Any, ...]:
            return tuple(np.log(margin + _FLOOR) for margin in self._margins.margins(*point)(*columns))

        return self._plain.loglik(np.array(point)) + self._weight * sum(self._margins.rows.means(terms))

    def _derivatives(self, rows: Rows, *point: float) -> tuple[float, np.ndarray, np.ndarray]:
        def terms(*columns: np.ndarray) -> tuple[Any, ...]:
            def at(place: Any) -> np.ndarray:
                return np.array(self._margins.margins(*place)(*columns))

            changes = np.array([at(point + step) - at(point - step) for step in np.diag(self._steps)])
            ratios = np.nan_to_num(changes.T / (2 * self._steps)) / (at(point).T[..., None] + _FLOOR)
            return ratios.sum(axis=1), *(Outer(-1, own, own) for own in ratios.swapaxes(0, 1))

        _, gradient, hessian = self._plain.derivatives(np.array(point))
        pull, *curvatures = self._margins.rows.means(terms)
        return self._loglik(rows, *point), gradient + self._weight * pull, hessian + self._weight * sum(curvatures)


def on_the_boundary(surface: Surface, start: np.ndarray, stuck: Optimum) -> Optimum | None:
    """Where the boundary stopped an ascent from `start`: follow the maximum while the barrier is lowered."""
    if not (surface.domain and np.isfinite(stuck.loglik) and surface.domain.nears(start, stuck.point)):
        return None
    point = middle if surface.loglik(middle := 0.9 * stuck.point + 0.1 * start) > -np.inf else start
    widths = abs(np.diagonal(surface.derivatives(point)[2])) ** -0.5
    steps = DIFFERENCE_STEP * np.where(
        surface.transformed, surface.transform.derivatives(point)[0], np.where(widths < np.inf, widths, abs(point))
    )
    path: list[Optimum] = []
    for weight in _WEIGHTS:
        optimum = NewtonAscent(_Penalised(surface, weight, steps), path[-1].point if path else point).run()
        if not (optimum.converged and surface.loglik(optimum.point) > -np.inf):
            break
        path.append(optimum)
    # If the path does not settle, only the barrier holds it back.
    if len(path) < 3 or not (abs(path[-1].point - path[-2].point) <= 0.1 * path[0].width).all():
        return None
    return replace(path[-1], loglik=surface.loglik(path[-1].point), width=np.maximum(path[0].width, 1e5 * steps))
