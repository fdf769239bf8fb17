"""For a conditional that fits no identity: a quadrature rule and a maximum, for every copy at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from symgen.runtime.errors import Breakdown, require
from symgen.runtime.joint.elementary import IMPOSSIBLE, RangeTransform
from symgen.runtime.ranges import Range

LogKernel = Callable[[np.ndarray], np.ndarray]

_REACH, _FARTHEST = 4.5, 30.0
"""The points lie at sinh(u) scales from the centre, for u up to this."""
_USUAL_INTERVALS, _MOST_INTERVALS = 64, 4096
_HALVING_ERROR, _WORST_HALVING_ERROR = 2e-5, 1e-3
"""How much the normaliser may change on every other point. A smooth kernel's own error is about its square."""
_ATTEMPTS_BY_MOMENTS, _FARTHEST_IF_HEAVY = 25, 200.0
"""Where the moments never settle, the tails may be too heavy to have any."""
_NEGLIGIBLE = 1e-13
_MOST_LATTICE_POINTS = 10**8


def _weighed(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    logs = np.where(np.isfinite(logs), logs, -1e300)
    weights = np.exp(logs - (top := logs.max(axis=0)))
    whole = weights.sum(axis=0)
    return weights / whole, np.log(whole) + top


def _by_moments(t: np.ndarray, weights: np.ndarray, widths: np.ndarray) -> tuple[Any, Any]:
    mean = (weights * t).sum(axis=0)
    return mean, np.maximum(np.sqrt((weights * (t - mean) ** 2).sum(axis=0)), (weights * widths).sum(axis=0) / 4)


def _by_quartiles(t: np.ndarray, weights: np.ndarray, widths: np.ndarray) -> tuple[Any, Any]:
    places = [np.argmax(weights.cumsum(axis=0) >= level, axis=0)[None] for level in (0.25, 0.5, 0.75)]
    low, middle, high = (np.take_along_axis(t, place, 0)[0] for place in places)
    return middle, np.maximum(high - low, np.take_along_axis(widths, places[1], 0)[0] / 4)


def quadrature_rule(kernel: LogKernel, shape: tuple[int, ...], allowed: Range, name: str, grid: Any) -> tuple[Any, ...]:
    """Points and weights along a first axis, the log-normaliser, the entropy, and the `grid` to start from next time.

    It is the trapezoid rule after a sinh map, recentred until it sits on the mass and refined until halving it changes
    nothing. A number as `grid` is the least number of intervals.
    """
    onto, is_warm = RangeTransform(allowed), isinstance(grid, tuple) and grid[0].shape == shape
    centre, scale, reach, count = (
        grid if is_warm else (np.zeros(shape), np.ones(shape), _FARTHEST, 4 * _USUAL_INTERVALS)
    )
    least = grid if isinstance(grid, int) else _USUAL_INTERVALS
    for attempt in range(200):
        is_heavy = attempt >= _ATTEMPTS_BY_MOMENTS
        u, step = np.linspace(-reach, reach, count + 1).reshape(-1, *[1] * len(shape)), 2 * reach / count
        t, widths = centre + scale * np.sinh(u), step * scale * np.cosh(u)
        logs = kernel(points := onto.value(t))
        weights, log_total = _weighed(logs + onto.log_jacobian(t) + np.log(widths))
        require(
            np.all(log_total > IMPOSSIBLE), f"the conditional of {name} has no mass where it was looked for", Breakdown
        )
        mean, spread = (_by_quartiles if is_heavy else _by_moments)(t, weights, widths)
        is_placed = np.all((abs(mean - centre) < scale) & (spread < 2 * scale) & (scale < 2 * spread))
        is_cut = max(weights[0].max(), weights[-1].max()) > _NEGLIGIBLE
        error = abs(2 * weights[::2].sum(axis=0) - 1).max()
        if not is_placed or (reach == _FARTHEST and not is_cut):
            centre, scale, reach, count = mean, spread, _REACH, least
        elif allowed.step is not None:
            return (*_over_lattice(kernel, points, weights, allowed, name), (mean, spread, reach, count))
        elif is_cut and reach < (_FARTHEST_IF_HEAVY if is_heavy else _FARTHEST / 2):
            reach, count = 1.5 * reach, count + 2 * (count // 4)
        elif error > _HALVING_ERROR and count < _MOST_INTERVALS:
            count *= 2
        elif is_cut and not is_heavy:
            continue
        elif is_cut or error > _WORST_HALVING_ERROR:
            break
        else:
            return (*_finished(points, weights, logs, log_total), (mean, spread, reach, count))
    raise Breakdown(f"the conditional of {name} could not be integrated: it is improper, or has narrow peaks far apart")


def _finished(points: Any, weights: np.ndarray, logs: np.ndarray, log_total: Any) -> tuple[Any, ...]:
    """Far points have no weight, and must not bring in a function's overflow."""
    counts = weights > 1e-200
    low, high = (pick(np.where(counts, points, end), axis=0) for pick, end in ((np.min, np.inf), (np.max, -np.inf)))
    weights = np.where(counts, weights, 0)
    return np.clip(points, low, high), weights, log_total, log_total - (weights * np.where(counts, logs, 0)).sum(axis=0)


def _over_lattice(kernel: LogKernel, points: Any, weights: np.ndarray, allowed: Range, name: str) -> tuple[Any, ...]:
    """Every point from just below the mass to just above it."""
    counts, step = weights > _NEGLIGIBLE / 1000, allowed.step or 1
    low, high = np.where(counts, points, np.inf).min(axis=0), np.where(counts, points, -np.inf).max(axis=0)
    low, high = (
        np.maximum(low - step * (2 + (high - low) // (4 * step)), allowed.low),
        np.minimum(2 * high - low + 2 * step, allowed.high),
    )
    count = np.max(high - low) / step + 1
    require(
        count * low.size < _MOST_LATTICE_POINTS, f"the conditional of {name} has too many values to sum over", Breakdown
    )
    points = low + step * np.arange(int(count)).reshape(-1, *[1] * low.ndim)
    logs = np.where(points <= high, kernel(np.minimum(points, high)), -np.inf)
    weights, log_total = _weighed(logs)
    return _finished(np.minimum(points, high), weights, logs, log_total)


def newton_maximum(
    value: Any, shape: tuple[int, ...], allowed: Range, coupled: str, kernel: LogKernel, *derivatives: LogKernel
) -> tuple[Any, Any]:
    """The maximum of each copy's kernel, from `value`, and the curvature of each entry there.

    `coupled` has a "b" for each axis along which entries interact. The derivatives are the gradient and minus the
    Hessian, with those axes last.
    """
    order = sorted(range(len(shape)), key=lambda axis: coupled[axis] == "b")
    copies, onto = tuple(shape[axis] for axis in order if coupled[axis] != "b"), RangeTransform(allowed)

    def flat(array: Any) -> np.ndarray:
        return np.broadcast_to(array, shape).transpose(order).reshape(*copies, -1)

    def shaped(array: np.ndarray) -> Any:
        return array.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))[()]

    t, level = (
        flat(np.clip(onto.coordinate(value), *((-np.inf, np.inf) if onto.is_identity else (-700, 700)))),
        kernel(value),
    )
    for _ in range(100):
        gradient, hessian = (derivative(onto.value(shaped(t))) for derivative in derivatives)
        hessian = np.reshape(hessian, (*t.shape, t.shape[-1]))
        curvature, rate = np.diagonal(hessian, axis1=-2, axis2=-1), flat(np.exp(onto.log_jacobian(shaped(t))))
        gradient = np.reshape(gradient, t.shape) * rate
        hessian = hessian * rate[..., None] * rate[..., None, :]
        hessian = hessian - np.eye(t.shape[-1]) * (gradient * flat(onto.log_jacobian_derivative(shaped(t))))[..., None]
        require(
            np.isfinite(hessian).all() and np.isfinite(gradient).all(),
            "a derivative in the M-step overflows",
            Breakdown,
        )
        scale = np.sqrt(np.maximum(abs(np.diagonal(hessian, axis1=-2, axis2=-1)), 1e-300))
        eigenvalues, axes = np.linalg.eigh(hessian / scale[..., None] / scale[..., None, :])
        along = np.einsum("...jk,...j->...k", axes, gradient / scale) / np.maximum(abs(eigenvalues), 1e-12)
        step = np.einsum("...jk,...k->...j", axes, along) / scale
        gain, rounding = (step * gradient).sum(axis=-1), 1e-14 * abs(level)
        step = step if onto.is_identity else step / np.maximum(abs(step).max(axis=-1, keepdims=True) / 3, 1)
        for _ in range(60):
            reached = kernel(onto.value(shaped(t + step)))
            if np.all(is_better := reached >= level - rounding):
                break
            step = np.where(np.asarray(is_better)[..., None], step, step / 4)
        t, level = np.where(np.asarray(is_better)[..., None], t + step, t), np.where(is_better, reached, level)
        if np.all((gain < 1e-11 + rounding) | ~is_better):
            break
    return onto.value(shaped(t))[()], shaped(abs(curvature))
