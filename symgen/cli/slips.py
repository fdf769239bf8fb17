"""Where a model file fails, and the remedy for the slips that people make in writing a formula."""

import ast
import re
import traceback
from pathlib import Path

import sympy as sp

import symgen
from symgen import catalog
from symgen.model.reading import POWER_REMEDY
from symgen.model.spelling import suggestion
from symgen.runtime.errors import SymgenError

NUMERIC_CALL = re.compile(r"(?:math|cmath|np|numpy|scipy|special|stats)\.(?:\w+\.)*(\w+)")
SYMPY_NAMES = {
    **{"lgamma": "loggamma", "gammaln": "loggamma", "fabs": "Abs", "abs": "Abs", "comb": "binomial", "pow": "Pow"},
    **{"power": "Pow", "maximum": "Max", "minimum": "Min", "where": "Piecewise", "arctan": "atan"},
}
NEEDS_A_NUMBER = ("Cannot convert expression to", "Cannot convert symbols to", "ufunc", "interpreted as an integer")


def explained(error: BaseException, path: Path) -> str:
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}{_syntax_remedy(error)}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    place = f"{path}, line {frames[-1].lineno}" if frames else str(path)
    if isinstance(error, SymgenError):
        return f"{place}: {error}"
    remedy = _remedy(error, _statement(path, frames[-1].lineno or 0)) if frames else ""
    return f"{place}: {type(error).__name__}: {str(error).rstrip('.')}.{remedy}"


def _syntax_remedy(error: SyntaxError) -> str:
    text = re.sub(r"""(["']).*?\1""", "", error.text or "")
    if re.search(r"\blambda\s*([-+*/,=)}]|:\s*sg\.|$)", text):
        return ". Python keeps the word lambda for itself: write lam = sp.Symbol('lambda'), and use lam."
    if re.search(r"(?<![\w.])\d+\.?\d*(?![eE][-+]?\d)[A-Za-z]", text):
        return ". A product needs its *, as in 2*x."
    return "."


def _statement(path: Path, line: int) -> list[ast.AST]:
    """The parts of the innermost statement on a line."""
    statements = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.stmt)]
    around = [node for node in statements if node.lineno <= line <= (node.end_lineno or line)]
    return list(ast.walk(around[-1])) if around else []


def _remedy(error: BaseException, nodes: list[ast.AST]) -> str:
    text = str(error)
    if isinstance(error, NameError) and error.name:
        if callable(getattr(sp, error.name, None)) or error.name in ("pi", "oo"):
            return f" For SymPy's, write sp.{error.name}; for a variable, {error.name} = sp.Symbol('{error.name}')."
        if error.name in symgen.__all__:
            return f" Write sg.{error.name}."
        imports = {"sp": " Add: import sympy as sp.", "sg": " Add: import symgen as sg."}
        return imports.get(error.name, f" If it is a variable, add {error.name} = sp.Symbol('{error.name}').")
    if isinstance(error, ImportError) and (found := re.match(r"cannot import name '(\w+)' from 'symgen.catalog", text)):
        return suggestion(found[1], catalog.families())
    if isinstance(error, AttributeError) and (error.obj is symgen or error.obj is catalog) and error.name:
        return suggestion(error.name, catalog.families() if error.obj is catalog else symgen.__all__)
    if any(isinstance(node, ast.BitXor) for node in nodes) or "'Xor'" in text:
        return f" {POWER_REMEDY}"
    if any(phrase in text for phrase in NEEDS_A_NUMBER):
        calls = [NUMERIC_CALL.fullmatch(ast.unparse(node.func)) for node in nodes if isinstance(node, ast.Call)]
        names = {call[0]: SYMPY_NAMES.get(call[1], call[1]) for call in calls if call}
        swaps = ", ".join(f"sp.{name} for {call}" for call, name in names.items() if hasattr(sp, name))
        return f" The functions of math, NumPy and SciPy take numbers. On a symbol use SymPy's: {swaps or 'sp.exp'}."
    if "truth value of Relational" in text:
        return " On symbols, write sp.Piecewise for if, and sp.Max and sp.Min for max and min."
    if re.search(r"Relational|Than'", text):
        return " A condition is not a number. Put the support in the variable's space, or use sp.Piecewise."
    if "FunctionClass" in text:
        return " A name such as gamma or beta is SymPy's function here. Make a variable with sp.Symbol('beta')."
    return ""
