"""The end of an energy's sheet with data: the estimates, the filters, and draws."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from symgen.derive.joint.figures import SECTION
from symgen.derive.joint.fitted import estimates_table, rounded, said, setting_of
from symgen.derive.joint.symbols import whole
from symgen.record.sheet import Plot, Series, Table
from symgen.record.steps import Step, say
from symgen.record.tensor_writer import TensorWriter
from symgen.runtime.energy.fit import EnergyFit

_MOST_PICTURES, _LEAST_PIXELS = 24, 4


def energy_blocks(write: TensorWriter, fit: EnergyFit) -> list[Step | Table | Plot]:
    ending = "The exact ascent converges." if fit.converged else "The ascent is stochastic, and claims no convergence."
    digits, table = (6, estimates_table(write, fit.params)) if fit.converged else (3, [])
    value = () if fit.log_likelihood is None else say(" The log-likelihood is {}.", rounded(fit.log_likelihood, digits))
    return [said((*setting_of(write, fit), ending, *value)), *table, *_figures(write, fit)]


def _figures(write: TensorWriter, fit: EnergyFit) -> Iterator[Plot]:
    (seen, *others), joint = write.joint.having("data"), write.joint
    has_pictures = seen.is_vector and not others and fit.sizes.get(str(seen.sizes[1]), _LEAST_PIXELS) >= _LEAST_PIXELS
    for node in joint.having("params") if has_pictures else ():
        if len(node.sizes) == 2 and node.sizes.count(seen.sizes[1]) == 1:
            is_first = node.sizes[0] == seen.sizes[1]
            filters = (fit.params[node.name].T if is_first else fit.params[node.name])[:_MOST_PICTURES]
            words = f"The filters: the {'columns' if is_first else 'rows'} of {{}}, each laid out as {{}} is."
            yield Plot(SECTION, say(words, whole(write, node), whole(write, seen)), "", "", (), images=filters.tolist())
    if has_pictures and not joint.having("given"):
        draws: Any = fit.sample(_MOST_PICTURES)[seen.name]
        yield Plot(SECTION, say("Draws of {} from the fit.", whole(write, seen)), "", "", (), images=draws.tolist())
    elif len(fit.history) > 2:
        series = Series("line", "", np.arange(len(fit.history)).tolist(), fit.history.tolist())
        yield Plot(SECTION, ("The objective along the ascent.",), "step", "objective", (series,))
