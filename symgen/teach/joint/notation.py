"""The names that a question about a model of several variables has, and how they may be typed."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from symgen.teach.distributions import families_by_name
from symgen.teach.glossary import spellings_of
from symgen.teach.joint.question import JointQuestion, Values
from symgen.teach.reading.lexicon import Lexicon
from symgen.teach.reading.markup import unwrapped
from symgen.teach.reading.reader import TypedFormula
from symgen.teach.reading.tree import Node, made

_ANGLES = re.compile(r"<(?![\s=-])([^<>=]*[^<>=\s-])>")
_CONDITIONS = re.compile(r"(?:\||\\mid|∣)[^|~;\n()]*(?=~|\\sim|∼)")
_KEYWORDS = re.compile(r",\s*(?:sd|scale|variance|rate|mean)\s*=")
_RESPONSIBILITIES = {"gamma": "γ", "phi": "φϕ"}
"""What books write for r."""
_ROW = Node("letter", text="i")


def prepared(typed: str) -> str:
    """With <z> as angle brackets, and without what a distribution is said to be conditional on."""
    typed = unwrapped(typed if "</" in typed else _ANGLES.sub(r"⟨\1⟩", typed))
    typed = re.sub(r"_(data|model)\b", r"_{\1}", typed)
    typed = _CONDITIONS.sub(lambda found: " " * len(found[0]), typed)
    if not re.search(r"\bd(?:norm|gamma)", typed):  # In capitals, a keyword is not dropped as R's are.
        typed = _KEYWORDS.sub(lambda found: found[0].upper(), typed)
    return re.sub(r"~(?=\s*[a-z]{3,}\()", "=", typed)


def lexicon_of(question: JointQuestion, values: Values, shown: Mapping[str, str], typed: str) -> Lexicon:
    joint = question.joint
    own = [name for name in values if "#" not in name and not name.endswith("_hat")]
    names, roots = spellings_of(own, shown)
    names = {joint.rows.name.swapcase(): joint.rows.name} | names
    for word, letters in _RESPONSIBILITIES.items():
        if "r" in values and "r" not in joint.nodes and re.search(rf"(?:{word}|[{letters}])[_ᵢₙ]", typed):
            names.setdefault(word, "r")
    labels = {name for name, node in joint.nodes.items() if node.space.categorical}
    ranks = {name: np.ndim(values[name]) + (name in labels) for name in own}
    ranks |= {name.removesuffix("#counts"): 1 for name in values if name.endswith("#counts")}
    count = values[joint.rows.name]
    return Lexicon(
        names,
        indexed=frozenset(name for name in own if ranks[name] > (name in labels)),
        observed=frozenset(name for name in own if np.shape(values[name])[:1] == (count,)),
        letters=("#",) if question.node and question.node.indices else (),
        roots=roots,
        size=joint.rows.name,
        kind=question.kind,
        labels=frozenset(labels),
        ranks=ranks,
        latent=frozenset(node.name for node in joint.having("latent")),
        data=frozenset(node.name for node in joint.having("data")),
        sizes=frozenset(map(str, joint.sizes)),
        distributions={name: len(own.params) for name, own in families_by_name().items() if name != "power"},
        is_chain=joint.is_chain,
    )


def of_one_row(question: JointQuestion, formula: TypedFormula) -> TypedFormula | None:
    """Books write z | x for z_i | x_i."""
    joint = question.joint
    if question.node is None or question.node.plate != joint.rows or _ROW in formula.tree.walk():
        return None

    def indexed(node: Node) -> Node:
        if node.kind == "name" and node.text in joint.nodes and joint.nodes[node.text].plate == joint.rows:
            return made("sub", node, _ROW)
        if node.kind == "sub" and (base := indexed(node.args[0])).kind == "sub":
            return (
                node
                if len(node.args) > len(joint.nodes[node.args[0].text].indices)
                else base.having(*base.args, *node.args[1:])
            )
        return node if node.kind == "bar" else node.having(*map(indexed, node.args))

    tree = indexed(formula.tree)
    return None if tree == formula.tree else replace(formula, tree=tree, letters=(_ROW.text, *formula.letters))
