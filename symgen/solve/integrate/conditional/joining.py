"""Fit two vectors as one. A maximum stays one when the parameters are renamed as blocks of larger arrays."""

from typing import NamedTuple

import numpy as np
import sympy as sp

from symgen.algebra.spaces import PositiveDefinite, Real
from symgen.model.family import Family
from symgen.runtime.conditional.parts import REST, TARGET, BlockOf
from symgen.solve.integrate.conditional.best_predictor import BestPredictor
from symgen.solve.integrate.conditional.checks import Checks


class Joined(NamedTuple):
    family: Family
    parts: dict[str, BlockOf]


def joined(found: BestPredictor, checks: Checks) -> Joined | None:
    """Where the log-density is quadratic, and its parameters are just the blocks of its centre and its curvature."""
    model, whole, param_values = found.model, checks.whole, checks.trial_params[0]
    fixed = [v for v in model.known if v.symbol not in found.partition.meanings]
    if not whole or len(model.given) > 1 or fixed or model.constraints or found.partition.cut:
        return None
    width = np.size(param_values[found.rest[0].name])
    places = {REST: np.arange(width), TARGET: np.arange(width, len(whole.mean))}
    has_centre = not np.allclose(whole.mean, 0, atol=1e-9)
    for name, matrix in (("Sigma", whole.variance), ("Lambda", np.linalg.inv(whole.variance))):
        blocks = [(BlockOf(name, (a, b), a == b), matrix) for a in places for b in places]
        blocks += [(BlockOf("mu", (side,)), whole.mean) for side in places]
        parts = {
            v.name: part
            for v in model.params
            for part, array in blocks
            if _is_block(param_values[v.name], part.of(array, places)) and (v.space == Real) != part.definite
        }
        covered = {(part.whole, frozenset(part.sides)) for part in parts.values()}
        if len(model.params) == len(covered) == 3 + 2 * has_centre:
            return Joined(_completed_square(name, has_centre, model.family.name), parts)
    return None


def _is_block(value: np.ndarray, block: np.ndarray) -> bool:
    own, block = np.squeeze(np.asarray(value, float)), np.squeeze(block)
    return own.shape == block.shape and np.allclose(own, block, rtol=1e-7, atol=1e-9)


def _completed_square(name: str, has_centre: bool, title: str | None) -> Family:
    d = sp.Symbol("d")
    z, mu, matrix = sp.MatrixSymbol("z", d, 1), sp.MatrixSymbol("mu", d, 1), sp.MatrixSymbol(name, d, d)
    e, power = z - mu if has_centre else z, 1 if name == "Lambda" else -1
    log_pdf = (power * sp.log(sp.det(matrix)) - sp.Trace(e.T * matrix**power * e) - d * sp.log(2 * sp.pi)) / 2
    params = ({mu: Real} if has_centre else {}) | {matrix: PositiveDefinite}
    return Family(log_density=log_pdf, data={z: Real}, params=params, name=title)
