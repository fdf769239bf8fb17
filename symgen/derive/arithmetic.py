"""A function of the parameters, such as "sigma^2", from its text."""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symgen.runtime.errors import SymgenError, listed

MAX_LENGTH = 200
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"log": np.log, "ln": np.log, "exp": np.exp, "sqrt": np.sqrt}


def function_of(text: str, names: Sequence[str]) -> Callable[[dict[str, Any]], Any]:
    """Arithmetic on the parameters, such as "sigma^2". Python only parses it; nothing in it is run."""
    if text in names:
        return lambda values: values[text]
    refusal = SymgenError(
        f"Cannot read {text!r}. Write a function of {listed(names)} with + - * / ^, log, exp and sqrt."
    )

    def build(node: ast.AST) -> Callable[[dict[str, Any]], Any]:
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            number = np.float64(node.value)
            return lambda values: number
        if isinstance(node, ast.Name) and node.id[1:] in names:
            return lambda values: np.asarray(values[node.id[1:]])[()]
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and len(node.args) == 1:
            apply, parts = _FUNCTIONS.get(node.func.id[1:]), node.args
        elif isinstance(node, ast.BinOp | ast.UnaryOp):
            apply, parts = (
                _OPERATORS.get(type(node.op)),
                [node.operand] if isinstance(node, ast.UnaryOp) else [node.left, node.right],
            )
        else:
            raise refusal
        if apply is None:
            raise refusal
        operands = [build(part) for part in parts]
        return lambda values: apply(*(operand(values) for operand in operands))

    try:
        # The underscore keeps a name such as lambda from being read as Python's keyword.
        return build(
            ast.parse(
                re.sub(r"\b(?=[^\W\d])", "_", text[: MAX_LENGTH + 1] + "?" * (len(text) > MAX_LENGTH)).replace(
                    "^", "**"
                ),
                mode="eval",
            ).body
        )
    except SyntaxError:
        raise refusal from None
