"""Conditional moments by quadrature over one number, and by differences for a quadratic in a vector."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symgen.model.model import FamilyModel
from symgen.verify.evaluate import Values, mp
from symgen.verify.masses import Integrator
from symgen.verify.points import Points
from symgen.verify.tolerances import MARGIN, QUADRATURE


class Measured(NamedTuple):
    """A moment is None where the numbers do not settle it."""

    log_total: float
    mean: Any
    variance: Any


class ScaledQuadrature:
    """Over a model's one observed number, under its density scaled to a total of one."""

    def __init__(self, model: FamilyModel) -> None:
        self._scale = sp.Symbol("#scale", real=True)
        scale = replace(model.data[0], public=self._scale, symbol=self._scale)
        scaled = replace(model, known=(*model.known, scale), log_density=model.log_density - self._scale)
        self._integrator = Integrator(Points(scaled, np.random.default_rng(0)))

    def measure(self, values: Values, log_total: float) -> Measured | None:
        """`log_total` is a guess, which only keeps the masses near one."""
        with np.errstate(all="ignore"):
            found = self._integrator.masses({**values, self._scale.name: log_total})
            if not found.error < QUADRATURE * (total := found.masses.sum()):
                return None
            masses = found.masses / total
            mean = found.points @ masses
            far = masses < 1e-15
            terms = [abs(found.points - mean) ** k * masses for k in (1, 2)]
            # A grid that ends at 1e12 says nothing of a moment that the last points still add to.
            ends = (abs(found.points) > 1e3 * (1 + abs(found.points[np.argmax(masses)]))) | far
            settled = [term[ends].sum() <= QUADRATURE * term.sum() for term in terms]
        return Measured(log_total + np.log(total), mean if settled[0] else None, terms[1].sum() if settled[1] else None)


def measure_quadratic(log_pdf: Callable[[Values], Any], values: Values, names: Sequence[str]) -> Measured | None:
    """Of exp(log_pdf) over the named variables, laid end to end. None unless the log-density is a concave quadratic."""
    ends = np.cumsum([np.size(values[name]) for name in names])

    def at(point: np.ndarray) -> Any:
        parts = zip(names, np.split(point, ends[:-1]), strict=True)
        return log_pdf({**values, **{name: part.reshape(np.shape(values[name]))[()] for name, part in parts}})

    axes = np.eye(ends[-1])
    origin, ahead, behind = at(0 * axes[0]), [at(e) for e in axes], [at(-e) for e in axes]
    grad = np.array([(a - b) / 2 for a, b in zip(ahead, behind, strict=True)], float)
    precision = np.diag(np.array([2 * origin - a - b for a, b in zip(ahead, behind, strict=True)], float))
    for j, k in zip(*np.triu_indices(len(axes), 1), strict=True):
        precision[j, k] = precision[k, j] = ahead[j] + ahead[k] - origin - at(axes[j] + axes[k])
    if not (np.isfinite(precision).all() and np.linalg.eigvalsh(precision)[0] > MARGIN):
        return None
    probe = 2.3 * np.cos(np.arange(len(axes)) + 1)
    if not mp.almosteq(at(probe), origin + grad @ probe - probe @ precision @ probe / 2, 1e-9, 1e-9):
        return None
    covariance = np.linalg.inv(precision)
    log_total = float(origin) + grad @ covariance @ grad / 2 + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    return Measured(log_total, covariance @ grad, covariance)
