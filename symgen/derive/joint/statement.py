"""The opening of a sheet: the draws, and the log-joint density."""

from collections.abc import Sequence

import sympy as sp

from symgen.algebra.tensors import total
from symgen.model.draws import VARIABLES, Draw, Reference
from symgen.model.nodes import Node, is_entrywise
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, result_step, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.written import AsMatrix, Bracketed, Call, Given, InOrder, Subscripted, WholeNumbers, Words

MODEL, LOG_JOINT = "The model", "The log-joint density"


def whole(write: TensorWriter, node: Node) -> sp.Basic:
    """All the copies of a variable."""
    return sp.MatrixSymbol(node.name, 1, 1) if node.public.is_Matrix else sp.Symbol(node.name)


def copy_of(write: TensorWriter, node: Node, axes: Sequence[sp.Expr] | None = None) -> sp.Basic:
    """The typical copy, with a subscript for each of its plates or for each of `axes`."""
    letters = list(write.letters_for(node.indices[: node.plates] if axes is None else axes).values())
    if node.public.is_Matrix and len(letters) < len(node.indices):
        return Subscripted(whole(write, node), *letters) if letters else whole(write, node)
    return sp.IndexedBase(node.name)[*letters] if letters else sp.Symbol(node.name)


def density(write: TensorWriter, of: Sequence[sp.Basic], given: Sequence[sp.Basic] = (), head: str = "p") -> sp.Expr:
    """p(x | y). Its letter gives way to a variable of the same name."""
    name = write.names.kept(head, head, *{"p": ("f", "g", "pi"), "q": ("g", "h", "phi")}[head])
    inside = sp.Tuple(Given(sp.Tuple(*of), *given)) if given else sp.Tuple(*of)
    return Call(sp.Symbol(name), inside, sp.Tuple())


def joint_density(write: TensorWriter) -> sp.Expr:
    return density(write, [whole(write, node) for node in write.joint.having("data") + write.joint.having("latent")])


def _written_argument(write: TensorWriter, value: sp.Basic, target: Node) -> sp.Basic:
    """As the user wrote it, with the subscript of each copy."""
    nodes, letters = write.joint.nodes, write.letters_for(target.indices[: target.plates])

    def rule(part: sp.Basic) -> sp.Basic:
        if isinstance(part, VARIABLES) and (node := nodes.get(Reference.of(part.name).variable)):
            copy = [
                write.together(j, axes=(), letters=letters)[0] for j in nodes.copy_of(Reference.of(part.name), target)
            ]
            if part.is_Matrix:
                own = sp.MatrixSymbol(node.name, *part.shape)
                return Subscripted(own, *copy) if copy else own
            return sp.IndexedBase(node.name)[*copy] if copy else sp.Symbol(node.name)
        if isinstance(part, sp.Indexed):
            base = rule(part.base)
            return sp.IndexedBase(nodes[Reference.of(part.base.name).variable].name)[
                *base.args[1:], *map(rule, part.indices)
            ]
        if isinstance(part, sp.matrices.expressions.applyfunc.ElementwiseApplyFunction):
            return AsMatrix(
                part.function.expr.xreplace({part.function.variables[0]: Bracketed(rule(part.expr))}), *part.shape
            )
        return part.func(*map(rule, part.args)) if part.args and not isinstance(part, sp.MatrixBase) else part

    return rule(value)


def _draw_lines(write: TensorWriter, own: Draw) -> list[Line]:
    node, lines = write.joint.nodes[own.name], []
    name = Words((own.family.name or "Family").split(",")[0])
    for arguments, low in [(own.arguments, 1)] if own.first is None else [(own.first, 0), (own.arguments, 2)]:
        values = sp.Tuple(*(_written_argument(write, value, node) for value in arguments.values()))
        terms = (copy_of(write, node), Call(name, values, sp.Tuple()))
        notes: list[Prose] = [("each entry",)] if is_entrywise(own) and len(node.indices) > node.plates else []
        if node.plates and low:
            letter = write.letters_for(node.indices[:1])[node.indices[0]]
            notes.append((line(letter, "in", WholeNumbers(low, write.size(node.sizes[0]))),))
        shown = terms if low else tuple(term.xreplace({write.i: sp.S.One}) for term in terms)
        lines.append(Line(shown, ("distributed",), say(", ".join(["{}"] * len(notes)), *notes)))
    return lines


def model_steps(write: TensorWriter) -> list[Step]:
    joint = write.joint
    words = {
        "data": "observed",
        "latent": "latent",
        "params": "to be estimated",
        "given": "given in each row",
        "known": "known",
    }
    sentences = [
        say(f"{{}} {'are' if nodes[1:] else 'is'} {role_words}", listing([whole(write, node) for node in nodes]))
        for role, role_words in words.items()
        if (nodes := [node for node in joint.having(role) if node.name not in joint.nodes.fixed])
    ]
    lines = [own for draw in joint.graph.draws for own in _draw_lines(write, draw)]
    steps = [
        Step(MODEL, "draws", ("The joint density is the product of these draws:",), tuple(lines), detail=Detail.BRIEF),
        Step(MODEL, "roles", say("Here " + "; ".join(["{}"] * len(sentences)) + ".", *sentences), detail=Detail.BRIEF),
    ]
    if fixed := joint.nodes.fixed:
        values = (
            line(write.plain(joint.nodes[name].entry), "=", sp.ImmutableMatrix(array).applyfunc(sp.nsimplify))
            for name, array in fixed.items()
        )
        steps.append(Step(MODEL, "constants", ("The arrays of numbers are named",), tuple(values), detail=Detail.BRIEF))
    return steps


def log_joint_steps(write: TensorWriter) -> list[Step]:
    """One line for each draw, in the order of the declaration."""
    parts = [write.plain(total(factor.terms)) for factor in write.joint.factors]
    ordered = InOrder(*(term for part in parts for term in sp.Add.make_args(part)))
    reason = "Take the logarithm of each draw's density, with its arguments put in, and add over all its copies:"
    return [result_step(LOG_JOINT, "log_joint", reason, [line(sp.log(joint_density(write)), "=", ordered)])]
