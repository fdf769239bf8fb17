"""How a sheet names a model's variables and densities."""

from collections.abc import Iterable, Sequence

import sympy as sp

from symgen.model.nodes import Node
from symgen.record.steps import Detail, Prose, Step, in_short, listing, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.written import Call, Given, Named, Subscripted


def whole(write: TensorWriter, node: Node) -> sp.Basic:
    """All the copies of a variable."""
    return sp.MatrixSymbol(node.name, 1, 1) if node.public.is_Matrix else sp.Symbol(node.name)


def wholes(write: TensorWriter, nodes: Iterable[Node]) -> list[sp.Basic]:
    return [whole(write, node) for node in nodes]


def names_of(write: TensorWriter, nodes: Iterable[Node]) -> Prose:
    """W, m and s."""
    return listing(wholes(write, nodes))


def copy_of(write: TensorWriter, node: Node, axes: Sequence[sp.Expr] | None = None) -> sp.Basic:
    """The typical copy, with a subscript for each of its plates or for each of `axes`."""
    letters = list(write.letters_for(node.indices[: node.plates] if axes is None else axes).values())
    if node.public.is_Matrix and len(letters) < len(node.indices):
        return Subscripted(whole(write, node), *letters) if letters else whole(write, node)
    return sp.IndexedBase(node.name)[*letters] if letters else sp.Symbol(node.name)


def entry_of(write: TensorWriter, node: Node, place: Sequence[int]) -> sp.Basic:
    """For a place in NumPy's array, which counts from 0."""
    return sp.IndexedBase(node.name)[*(k + 1 for k in place)] if place else whole(write, node)


def density(write: TensorWriter, of: Sequence[sp.Basic], given: Sequence[sp.Basic] = (), head: str = "p") -> sp.Expr:
    """p(x | y). Its letter gives way to a variable of the same name."""
    name = write.names.kept(head, head, *{"p": ("f", "g", "pi"), "q": ("g", "h", "phi"), "H": ("cal_H",)}[head])
    inside = sp.Tuple(Given(sp.Tuple(*of), *given)) if given else sp.Tuple(*of)
    return Call(sp.Symbol(name), inside, sp.Tuple())


def joint_density(write: TensorWriter) -> sp.Expr:
    return density(write, wholes(write, write.joint.having("data") + write.joint.having("latent")))


def named(shown: sp.Basic, meaning: sp.Basic) -> sp.Expr:
    """For a short form that itself holds names."""
    return Named(shown.xreplace({name: name.args[0] for name in shown.atoms(Named)}), meaning)


def algorithm_steps(items: Iterable[Prose]) -> list[Step]:
    numbered = enumerate(filter(None, items), 1)
    return [Step("The algorithm", "algorithm", (f"{k}. ", *item), detail=Detail.BRIEF) for k, item in numbered]


def with_rows_explained(write: TensorWriter, steps: Iterable[Step]) -> tuple[Step, ...]:
    """After the first step that writes a row of a matrix as a vector comes a sentence that says so."""
    found, nodes = list[Step](), dict(write.joint.nodes)
    for step in steps:
        found.append(step)
        shown = sp.Tuple(*(term for line in in_short(step).lines for term in line.terms if term is not None))
        for row in sorted(shown.atoms(Subscripted), key=sp.default_sort_key):
            matrix, *copy, letter = row.args
            if matrix.name in nodes and len(copy) == nodes[matrix.name].plates:
                del nodes[matrix.name]
                words = say(
                    "Here {} is row {} of {}, as a column.", row, letter, Subscripted(matrix, *copy) if copy else matrix
                )
                found.append(Step(step.section, "notation", words, detail=Detail.BRIEF))
    return tuple(found)
