"""The values of --fix, --known and --start."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import sympy as sp

from symgen.model.family import Family
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import by_declared_name, name_of


def is_vector(variable: Any) -> bool:
    return isinstance(variable, sp.MatrixSymbol | sp.IndexedBase)


def fixed_values(family: Family, texts: Mapping[str, str]) -> dict[str, Any]:
    """Exact, so that a sheet shows 1/10 and not its nearest float."""
    variables = {name_of(key): key for key in (*family.params, *family.known)}
    texts = by_declared_name(variables, texts)
    if strangers := [name for name in texts if name not in variables]:
        raise SymgenError(f"Cannot fix {listed(strangers)}: the model has only {listed(list(variables))}.")
    values = {name: _read("--fix", variables[name], text) for name, text in texts.items()}
    return {name: value if isinstance(value, list) else sp.Rational(value) for name, value in values.items()}


def known_values(
    family: Family, prior: Family | None, texts: Mapping[str, str], optional: Sequence[str] = ()
) -> dict[str, Any]:
    """Those of the family's constants, and of any prior's hyperparameters."""
    variables = {name_of(key): key for key in (*family.known, *(prior.known if prior else ()))}
    for name in (texts := by_declared_name(variables, texts)):
        if name in family.params:
            raise SymgenError(f"{name} is a parameter. To hold it at a value, pass --fix {name}={texts[name]}.")
        if name not in variables:
            raise SymgenError(f"The model has no known constant {name}. It has {listed(list(variables)) or 'none'}.")
    fixed = family.values | (prior.values if prior else {})
    if missing := [name for name in variables if name not in (*texts, *fixed, *optional)]:
        flags = " ".join(f"--known {name}=VALUE" for name in missing)
        raise SymgenError(f"The model needs the value of {listed(missing)}. Pass {flags}.")
    values = {name: np.array(_read("--known", variables[name], text), float) for name, text in texts.items()}
    # One number stands for every entry of a hyperparameter, as it does in Python.
    lone = {name: value.item() for name, value in values.items() if value.size == 1 and name not in family.known}
    return fixed | {name: value[()] for name, value in values.items()} | lone


def start_values(family: Family, texts: Mapping[str, str], by_class: bool) -> dict[str, Any]:
    """`by_class` parameters take a value for each class, component or state. The estimator checks names and shapes."""
    variables, values = {name_of(key): key for key in family.params}, {}
    for name, text in texts.items():
        variable = sp.IndexedBase(name) if by_class or name not in variables else variables[name]
        parts = [_read("--start", variable, part) for part in text.split("|")]
        if len(set(map(np.shape, parts))) > 1:
            raise SymgenError(f"Cannot read --start {name}={text}. Give each class's value the same shape.")
        value = np.array(parts if parts[1:] else parts[0], float)
        values[name] = value.item() if value.size == 1 and not is_vector(variables.get(name)) else value
    return values


def _read(flag: str, variable: Any, text: str) -> Any:
    """A number, or a vector as 1,2,3, or a matrix by rows as 1,0;0,1."""
    try:
        if not is_vector(variable):
            return Fraction(text)
        rows = [[Fraction(entry) for entry in row.split(",")] for row in text.split(";")]
        if len(set(map(len, rows))) == 1:
            return rows if len(rows) > 1 else rows[0]
    except (ValueError, ZeroDivisionError):
        pass
    expected = (
        "numbers such as 1,2,3, or rows of one length such as '1,0;0,1'"
        if is_vector(variable)
        else "one number, such as 2, 0.5 or 1/3"
    )
    raise SymgenError(f"Cannot read {flag} {name_of(variable)}={text}. Give {expected}.")
