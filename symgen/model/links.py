"""A parameter as a function of a linear predictor."""

from collections.abc import Callable
from typing import Any

import sympy as sp

from symgen.model.reading import read_expression
from symgen.runtime.errors import SymgenError, listed

INVERSE_LINKS: dict[str, Callable[[sp.Expr], sp.Expr]] = {
    "identity": lambda eta: eta,
    "log": sp.exp,
    "logit": lambda eta: 1 / (1 + sp.exp(-eta)),
    "probit": lambda eta: sp.erfc(-eta / sp.sqrt(2)) / 2,
    "cloglog": lambda eta: 1 - sp.exp(-sp.exp(eta)),
    "inverse": lambda eta: 1 / eta,
}
"""By the name of the link."""


def linked_value(name: str, function: Any) -> tuple[sp.MatrixSymbol, sp.MatrixSymbol, sp.Expr]:
    """The coefficients, the covariates, and the parameter in terms of them."""
    w, x = (sp.MatrixSymbol(f"{stem}_{name}", sp.Symbol(f"d_{name}"), 1) for stem in "wx")
    function = "identity" if function is None else function
    if isinstance(function, str):
        function = INVERSE_LINKS.get({"exp": "log", "expit": "logit"}.get(function, function))
    names = listed([*INVERSE_LINKS], "or")
    remedy = f"Pass a SymPy function of the predictor, such as sp.exp, or the name of a link: {names}."
    try:
        value = read_expression(function(eta := sp.Dummy(real=True)), f"link of {name}")
    except TypeError:
        raise SymgenError(f"The link of {name} is not one that symgen can use. {remedy}") from None
    if not value.has(eta):
        raise SymgenError(f"The link of {name} does not depend on the predictor. {remedy}")
    return w, x, value.xreplace({eta: sp.Trace(w.T * x)})
