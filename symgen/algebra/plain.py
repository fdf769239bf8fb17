"""Expressions as plain text, for messages."""

import sympy as sp
from sympy.printing.str import StrPrinter


def plain(expr: sp.Basic) -> str:
    return str(_Plain().doprint(expr))


class _Plain(StrPrinter):
    _CALLS = {
        "Avg": "mean", "MatrixAvg": "mean", "Least": "min", "Greatest": "max", "Quantile": "quantile",
        "Over": "sum", "Across": "product", "Tr": "trace", "Det": "det", "Inv": "inv", "Holds": "",
    }  # fmt: skip

    def _print(self, expr: sp.Basic, **options: object) -> str:
        kind, show = type(expr).__name__, self._print
        if kind == "Avg" and type(expr.args[0]).__name__ == "Holds":
            return f"mean{show(expr.args[0])}"
        if kind in self._CALLS:
            return f"{self._CALLS[kind]}({show(expr.args[0])})"
        match kind:
            case "Index":
                return "jklm"[expr.slot % 4]
            case "Entry" | "Symmetric":
                return f"{expr.name.lstrip('#')}[{', '.join(map(show, expr.indices))}]"
            case "InverseEntry":
                return f"inv({expr.name})[{', '.join(map(show, expr.indices))}]"
            case "LogDet":
                return f"log(det({expr.name}))"
            case "Before":
                return f"{show(expr.args[0])} - 1"
            case "LogStep":
                return f"log(Heaviside({show(expr.args[0])}))"
            case "Delta":
                return f"({show(expr.args[0])} == {show(expr.args[1])})"
            case "Equality" | "Unequality":
                return f"{show(expr.lhs)} {expr.rel_op} {show(expr.rhs)}"
            case "Mat" | "Eye":
                return str(getattr(expr, "name", "I"))
            case "Tp":
                return f"{self.parenthesize(expr.args[0], 100)}.T"
        return str(super()._print(expr, **options))
