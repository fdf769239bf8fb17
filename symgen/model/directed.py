"""A model of several variables, as the user declares it."""

from typing import Any

from symgen.model.draws import Draw
from symgen.model.graph import Graph
from symgen.model.joint import joint_of


class Model(Graph):
    """A joint density, as a product of draws.

    Args:
        data: The observed variables. Every other variable that is drawn is latent.
        params: The parameters to estimate, with their spaces.
        given: Covariates, which take a value in each row.
        known: Constants whose values come at fit time.
        name: The title on sheets.
        names: Display names for symbols.
    """

    def __init__(
        self,
        *draws: Draw,
        data: Any,
        params: Any = None,
        given: Any = None,
        known: Any = None,
        name: str | None = None,
        names: Any = None,
    ) -> None:
        super().__init__(*draws, data=data, params=params, given=given, known=known, name=name, names=names)
        self.joint = joint_of(self)
