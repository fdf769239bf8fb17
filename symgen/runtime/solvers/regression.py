"""Newton's method for the coefficients of a linear predictor, in which each row's log-density is concave."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import linalg

from symgen.runtime.data.rows import Outer, Rows
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.numerics.linear import require_full_rank
from symgen.runtime.numerics.rounding import EPSILON, Rounded, value_part
from symgen.runtime.numerics.tolerances import LOGLIK_TIE
from symgen.runtime.ranges import Range
from symgen.runtime.solvers.context import report
from symgen.runtime.solvers.least_squares import moments_of, triangle
from symgen.runtime.solvers.plain import ascent
from symgen.runtime.solvers.surface import Surface

_PILOT_ROWS_PER_COLUMN = 200


def regression(
    loglik: Callable[..., Any],
    gradients: Callable[..., tuple[Any, Any, Any]],
    rows: Rows,
    names: Sequence[str],
    subject: str,
) -> np.ndarray:
    """The first column of `rows` is the design. The functions take the predictor and the other columns."""
    pilot = max(2000, _PILOT_ROWS_PER_COLUMN * len(names))
    root = _root_of(rows.thinned(pilot))
    scale, basis = np.sqrt((root * root).sum(axis=0)), np.eye(len(names))
    if not (abs(np.log10(scale)).max() < 50 and linalg.lapack.dtrcon(root / scale)[0] * len(names) > 1 / 300):
        # The Hessian squares the design's condition number, so work in an orthonormal basis of its columns.
        root = _root_of(rows)
        refusal = (
            f"No estimate of {subject} exists: many values fit equally well, as {{place}}. Drop one of those columns, "
            "or add rows."
        )
        require_full_rank(root, names, refusal)
        scale, basis = np.linalg.norm(root, axis=0), linalg.solve_triangular(root, basis)
        rows = rows.prepared(lambda design, *others: (design @ basis, *others))
    surface = _Regression(loglik, gradients, rows, len(names))
    start = np.zeros(len(names))
    has_pilot = (part := surface.on(pilot)) is not surface and (first := ascent(part, start)).converged
    optimum = ascent(surface, first.point if has_pilot else start)
    if has_pilot and optimum.loglik == -np.inf:
        optimum = ascent(surface, start)
    if optimum.converged:
        return basis @ optimum.point
    speed = abs(basis @ optimum.stride) * scale
    running = [names[k] for k in np.flatnonzero(speed >= 0.05 * speed.max()).tolist()]
    rising = (
        f"the likelihood keeps rising as the coefficient{'s' * (len(running) > 1)} of {listed(running)} "
        f"grow{'s' * (len(running) == 1)} without bound. That happens when they separate the outcomes, or predict some "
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


def _root_of(rows: Rows) -> np.ndarray:
    (gram,) = rows.means(lambda design, *_: (Outer(1, design, design),))
    root, failed = linalg.lapack.dpotrf(gram)
    scale = np.sqrt(gram.diagonal())
    # Well-conditioned columns lose nothing through their Gram matrix, which is several times faster than QR.
    if not failed and abs(np.log10(scale)).max() < 50 and linalg.lapack.dtrcon(root / scale)[0] > 1e-4:
        return root
    return triangle(moments_of(rows, lambda design, *_: (design,)).stacked)


class _Regression(Surface):
    def __init__(
        self, loglik: Callable[..., Any], gradients: Callable[..., tuple[Any, Any, Any]], rows: Rows, count: int
    ) -> None:
        self._of_row, self._gradients_of_row = loglik, gradients
        super().__init__(self._mean, self._derivatives, dict.fromkeys(map(str, range(count)), Range()), rows)

    def _mean(self, rows: Rows, *point: Any) -> Any:
        return rows.means(lambda design, *others: (self._of_row(_predictor(design, point), *others),))[0]

    def _derivatives(self, rows: Rows, *point: Any, order: int = 2) -> Any:
        def terms(design: Any, *others: np.ndarray) -> tuple[Any, ...]:
            value, grad, curvature = self._gradients_of_row(_predictor(design, point), *others)
            if isinstance(grad, Rounded):
                return value, grad[:, None] * np.asarray(design), 0.0
            return value, Outer(grad, design), Outer(np.minimum(curvature, 0), design, design) if order > 1 else 0.0

        value, gradient, hessian = rows.means(terms)
        if isinstance(gradient, Rounded):
            return value, [*map(Rounded, gradient.value, gradient.error)], None
        return value, gradient, hessian

    def first_order(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        assert self.rows
        return self._derivatives(self.rows, *point, order=1)[:2]


def _predictor(design: np.ndarray, point: tuple[Any, ...]) -> Any:
    if not isinstance(point[0], Rounded):
        return design @ np.array(point)
    coefficients = np.array([*map(value_part, point)])
    return Rounded(design @ coefficients, EPSILON * (abs(design) @ abs(coefficients)))
