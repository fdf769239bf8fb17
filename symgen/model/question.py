"""One result of a derivation, as something to ask a student for."""

from dataclasses import dataclass

import sympy as sp

from symgen.model.steps import Prose
from symgen.model.writer import Writer


@dataclass(frozen=True)
class Question:
    write: Writer
    """Its model declares every symbol of the answer, so that the witness can draw values for them."""
    prompt: Prose
    """What is asked for, as a noun phrase: "the weight of x_j"."""
    name: sp.Basic
    """The left-hand side on the sheet."""
    answer: sp.Basic
    """In written form, as `witness.evaluate` takes it. Its free letters are those of `write`."""
    up_to_constants: bool = False
    """Whether terms that hold no parameter may be left out."""
