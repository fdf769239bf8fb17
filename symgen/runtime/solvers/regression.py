"""Newton's method for the coefficients of a linear predictor, in which each row's log-density is concave."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import linalg

from symgen.runtime.data.rows import Outer, Rows
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.numerics.linear import require_full_rank
from symgen.runtime.numerics.quick import extremes
from symgen.runtime.numerics.rounding import EPSILON, Rounded, value_part
from symgen.runtime.numerics.tolerances import LOGLIK_TIE
from symgen.runtime.ranges import Range
from symgen.runtime.solvers.context import report
from symgen.runtime.solvers.least_squares import moments_of, triangle
from symgen.runtime.solvers.plain import ascent, stationary_point
from symgen.runtime.solvers.surface import Surface
from symgen.runtime.solvers.verdict import unless_levelled_off

_PILOT_ROWS_PER_COLUMN = 200


def regression(
    loglik: Callable[..., Any],
    gradients: Callable[..., tuple[Any, ...]],
    rows: Rows,
    names: Sequence[str],
    subject: str,
    slope: Callable[..., Any] | None = None,
) -> np.ndarray:
    """The first column of `rows` is the design. The functions take the predictor and the other columns.

    `gradients` ends with the first derivative and the second. `slope` is the first alone.
    """
    pilot = max(2000, _PILOT_ROWS_PER_COLUMN * len(names))
    root, scale, conditioning = _root_of(few := rows.thinned(pilot))
    basis = np.eye(len(names))
    if not conditioning * len(names) > 1 / 300:
        # The Hessian squares the design's condition number, so work in an orthonormal basis of its columns.
        root = _root_of(rows)[0]
        refusal = (
            f"No estimate of {subject} exists: many values fit equally well, as {{place}}. Drop one of those columns, "
            "or add rows."
        )
        require_full_rank(root, names, refusal)
        scale, basis = np.linalg.norm(root, axis=0), linalg.solve_triangular(root, basis)
        rows = rows.prepared(lambda design, *others: (design @ basis, *others))
        few = rows.thinned(pilot)
    surface, start = _Regression(loglik, gradients, slope, rows, len(names)), np.zeros(len(names))
    part = _Regression(loglik, gradients, slope, few, len(names)) if len(rows) > 2 * pilot else surface
    if found := stationary_point(surface, part, start):
        return basis @ found.point
    has_pilot = part is not surface and (first := ascent(part, start)).converged
    optimum = ascent(surface, first.point if has_pilot else start)
    if has_pilot and optimum.loglik == -np.inf:
        optimum = ascent(surface, start)
    if (optimum := unless_levelled_off(surface, optimum)).converged:
        return basis @ optimum.point
    speed = abs(basis @ optimum.stride) * scale
    running = [names[k] for k in np.flatnonzero(speed >= 0.05 * speed.max()).tolist()]
    rising = (
        f"the likelihood keeps rising as the coefficient{'s' if len(running) > 1 else ''} of {listed(running)} "
        f"grow{'s' if len(running) == 1 else ''} without bound. "
        "That happens when they separate the outcomes, or predict some "
        "rows exactly. Drop such a column, merge its rare values, or add rows."
    )
    # A concave function that has not fallen far along a ray has no maximum short of there.
    way = optimum.stride * 10 / abs(root @ basis @ optimum.stride).max() if optimum.stride.any() else optimum.stride
    if optimum.stride.any() and surface.loglik(optimum.point + way) >= optimum.loglik - LOGLIK_TIE:
        report(refusal=SymgenError(f"No estimate of {subject} exists: {rising}"))
    else:
        words = f"As far as it could follow, {rising}" if optimum.stride.any() else "Change the data's units."
        report(refusal=SymgenError(f"No estimate of {subject} was found: the search did not converge. {words}"))
    return basis @ optimum.point


def _root_of(rows: Rows) -> tuple[np.ndarray, np.ndarray, float]:
    """Of the design's mean products. With the columns' sizes, and one over the condition number if those are sound."""
    (gram,) = rows.means(lambda design, *_: (Outer(1, design, design),))
    root, failed = linalg.lapack.dpotrf(gram)
    least, most = extremes(scale := np.sqrt(gram.diagonal()))
    is_sound = least > 1e-50 and most < 1e50
    # Well-conditioned columns lose nothing through their Gram matrix, which is several times faster than QR.
    if failed or not (is_sound and (conditioning := linalg.lapack.dtrcon(root / scale)[0]) > 1e-4):
        root = triangle(moments_of(rows, lambda design, *_: (design,)).stacked)
        conditioning = linalg.lapack.dtrcon(root / scale)[0] if is_sound else 0.0
    return root, scale, conditioning


@lru_cache(8)
def _free_ranges(count: int) -> dict[str, Range]:
    return dict.fromkeys(map(str, range(count)), Range())


class _Regression(Surface):
    has_separate_objective = True
    rows: Rows

    def __init__(
        self, loglik: Callable[..., Any], gradients: Callable[..., Any], slope: Any, rows: Rows, count: int
    ) -> None:
        self._of_row, self._gradients_of_row = loglik, gradients
        self._slope = slope or (lambda *row: gradients(*row)[-2])
        super().__init__(self._mean, self._rounded_gradient, _free_ranges(count), rows)

    def _mean(self, rows: Rows, *point: Any) -> Any:
        return rows.means(lambda design, *others: (self._of_row(_predictor(design, point), *others),))[0]

    def _rounded_gradient(self, rows: Rows, *point: Any) -> Any:
        (gradient,) = rows.means(
            lambda design, *others: (self._slope(_predictor(design, point), *others)[:, None] * np.asarray(design),)
        )
        return None, [*map(Rounded, gradient.value, gradient.error)], None

    def gradient(self, point: np.ndarray) -> np.ndarray:
        return self.rows.means(lambda design, *others: (Outer(self._slope(design @ point, *others), design),))[0]

    def derivatives(self, point: np.ndarray, assumed: float | None = None) -> tuple[float, np.ndarray, np.ndarray]:
        def terms(design: Any, *others: np.ndarray) -> tuple[Any, ...]:
            *_, grad, curvature = self._gradients_of_row(predictor := design @ point, *others)
            value = () if assumed is not None else (self._of_row(predictor, *others),)
            return Outer(grad, design), Outer(np.minimum(curvature, 0.0), design, design), *value

        gradient, hessian, *value = self.rows.means(terms)
        return self._trusted(float(value[0]), point) if assumed is None else assumed, gradient, hessian


def _predictor(design: np.ndarray, point: tuple[Any, ...]) -> Any:
    if not isinstance(point[0], Rounded):
        return design @ np.array(point)
    coefficients = np.array([*map(value_part, point)])
    return Rounded(design @ coefficients, EPSILON * (abs(design) @ abs(coefficients)))
