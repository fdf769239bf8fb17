"""One result of a derivation, as something to ask a student for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import sympy as sp

from symgen.model.model import Variable
from symgen.record.steps import Prose
from symgen.record.writer import Writer


@dataclass(frozen=True)
class Question:
    write: Writer
    """Its model declares the variables of the answer, so that the checker can draw values for them."""
    prompt: Prose
    """What is asked for, as a noun phrase: "the weight of x_j"."""
    name: sp.Basic
    """The left-hand side on the sheet. For an equation, its unknown."""
    answer: sp.Basic
    """In written form, as `verify.evaluate` takes it: a scalar, a matrix, a Tuple or an Eq, with free indices.

    Data appear either as the rows of a sample (x_i) or as one observation (x), not as both.
    """
    up_to_constants: bool = False
    """Whether terms that hold no parameter may be left out."""
    up_to_factor: bool = False
    """Whether factors that hold no parameter may be left out."""
    density_of: tuple[Variable, ...] = ()
    """If the answer is a density, its variables. It is zero outside their spaces."""
    meanings: Mapping[sp.Basic, sp.Basic] = field(default_factory=dict)
    """What other names stand for, each in terms of earlier ones: {mu_hat: ..., p_hat[j]: ..., z: ...}.

    Counts, bars, stacked data and `Named` parts need no entry. A hat without one has its parameter's value.
    """
    slips: Mapping[str, sp.Basic] = field(default_factory=dict)
    """Wrong answers that only the verb can make, by the code of their mistake: {"swapped_classes": ...}."""
    hats_optional: bool = False
    """Whether the other parameters stand for their estimates even without hats, as is usual in an M-step."""
    equivalence: str = ""
    """Which other forms are right too: any "one-to-one" function of it, as for a sufficient statistic; any "affine"
    one, as for a natural parameter; or, if "shifted", it plus a linear function of the meanings."""
    fit: Callable[[Mapping[str, Any]], Mapping[str, Any]] | None = None
    """From a sample's values by name to the estimates that have no closed form, by their parameters' names."""
