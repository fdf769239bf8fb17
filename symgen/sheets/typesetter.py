"""What the rule for one kind of node needs, to set the nodes inside it."""

from collections.abc import Sequence
from typing import Protocol

import sympy as sp

from symgen.sheets.names import DisplayNames
from symgen.sheets.options import Options
from symgen.sheets.tree import Node


class Typesetter(Protocol):
    names: DisplayNames
    options: Options

    def layout(self, expr: sp.Basic) -> Node: ...

    def subscripted(self, base: sp.Basic, indices: Sequence[sp.Basic], bold: bool = False) -> Node: ...
