"""A minimum at a norm's kink, as in the group lasso: it is followed as the kink is rounded off less and less."""

import numpy as np

from symgen.runtime.joint.kernels import State
from symgen.runtime.risk.descent import Descent, RiskSearch
from symgen.runtime.risk.kernels import RiskKernels

_MOST_STAGES, _SHRINKING, _SMALL_LOSS = 40, 30.0, 1e-13


def sharpened(kernels: RiskKernels, data: State, start: State) -> Descent:
    """Each norm is overstated by at most the softness, and the gap includes what that can have cost."""
    keys = [kernels.variables[name].key for name in kernels.params]

    def level(state: State, softness: float) -> float:
        return float(kernels.objective(**kernels.with_slacks(kernels.softened(state, softness)))["objective"])

    def size_of(state: State) -> float:
        return max(float(np.max(abs(state[key]))) for key in keys)

    softness, best, first = size_of(start) or 1.0, None, 0.0
    for stage in range(_MOST_STAGES):
        found = RiskSearch(kernels, kernels.softened(data, softness)).descent(start)
        if found.ending != "converged":
            break
        start, far = {key: found.state[key] for key in keys}, 1e6 * (softness + size_of(found.state))
        best, rounding = found, softness
        cost = softness * (level(found.state, 2 * far) - level(found.state, far)) / far
        scale = max(abs(found.objective), 1e-6 * (first := first or abs(found.objective)))
        if stage < 2 and size_of(found.state) > softness:  # Newton's method needs a first rounding that is wide.
            softness = _SHRINKING * size_of(found.state)
        elif cost <= _SMALL_LOSS * scale and not 1e3 * softness < size_of(found.state) < 1e10 * softness:
            break
        else:
            softness /= _SHRINKING
    if best is None:
        return found
    state = kernels.with_slacks(kernels.softened(best.state))
    # What the rounding has kept just off zero belongs there.
    zeroed = kernels.with_slacks(
        state | {key: np.where(abs(state[key]) < 1e3 * rounding, 0.0, state[key])[()] for key in keys}
    )
    is_free = not any(own.words for own in kernels.constraints)
    state = zeroed if is_free and level(zeroed, 0) <= level(state, 0) + _SMALL_LOSS * scale else state
    is_near = cost <= 1e-8 * scale
    return best._replace(
        state=state, objective=level(state, 0), gap=best.gap + cost, ending=best.ending if is_near else "stalled"
    )
