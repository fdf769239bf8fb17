"""The opening of a sheet: the draws, their graph, and the log-joint density."""

from collections.abc import Sequence

import sympy as sp
from sympy.matrices.expressions.applyfunc import ElementwiseApplyFunction

from symgen.algebra.tensors import total
from symgen.derive.joint.diagram import diagram_of
from symgen.derive.joint.roles import roles_of
from symgen.derive.joint.symbols import copy_of, density, joint_density, names_of, whole, wholes
from symgen.model.draws import VARIABLES, Draw, Reference, axes_of
from symgen.model.nodes import Node, is_entrywise
from symgen.record.pieces import matrix_product
from symgen.record.steps import Detail, Line, Prose, Step, line, result_step, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.written import (
    AsMatrix,
    Call,
    Indicator,
    InOrder,
    Keyword,
    Named,
    Subscripted,
    WholeNumbers,
    Words,
)
from symgen.runtime.names import name_of

MODEL, LOG_JOINT = "The model", "The log-joint density"
_ROLES = {
    "data": "observed",
    "latent": "latent",
    "params": "to be estimated",
    "given": "given with each observation",
    "known": "known",
}


def written_argument(write: TensorWriter, value: sp.Basic, target: Node) -> sp.Basic:
    """As the user wrote it, with the subscript of each copy."""
    nodes, letters = write.joint.nodes, write.letters_for(target.indices[: target.plates])

    def rule(part: sp.Basic, *entry: sp.Basic) -> sp.Basic:
        if isinstance(part, VARIABLES) and (node := nodes.get((reference := Reference.of(part.name)).variable)):
            copy = [write.together(j, axes=(), letters=letters)[0] for j in nodes.copy_of(reference, target)]
            if part.is_Matrix:
                own = sp.MatrixSymbol(node.name, *part.shape)
                return Subscripted(own, *copy) if copy else own
            return sp.IndexedBase(node.name)[*copy, *entry] if copy or entry else sp.Symbol(node.name)
        if isinstance(part, sp.Indexed):
            return rule(part.base, *map(rule, part.indices))
        if isinstance(part, ElementwiseApplyFunction):
            inside = Named(rule(part.expr), part.function.variables[0])
            return AsMatrix(rule(part.function.expr).xreplace({part.function.variables[0]: inside}), *part.shape)
        if isinstance(part, sp.Max | sp.Min):  # SymPy's own take no matrix.
            return Call(Words(type(part).__name__.lower()), sp.Tuple(*map(rule, part.args)), sp.Tuple())
        if isinstance(part, sp.Heaviside):
            return Indicator(sp.Gt(rule(part.args[0]), 0, evaluate=False))
        if isinstance(part, sp.MatrixBase):
            return part.applyfunc(rule)
        return part.func(*map(rule, part.args)) if part.args else part

    return rule(value)


def draw_lines(write: TensorWriter, own: Draw) -> list[Line]:
    node, lines, roles = write.joint.nodes[own.name], [], roles_of(own.family)
    family = Words((own.family.name or "Family").split(",")[0])

    def argument(name: str, value: sp.Basic) -> sp.Basic:
        written = written_argument(write, value, node)
        if name in own.family.params and own.family.params[name].definite and not axes_of(value):
            written = matrix_product(written, sp.Identity(write.size(node.sizes[-1])))
        return Keyword(Words(roles[name]), written) if name in roles else written

    for arguments, low in [(own.arguments, 1)] if own.first is None else [(own.first, 0), (own.arguments, 2)]:
        # A number of trials comes before their probability.
        counts = {name_of(key) for key, space in own.family.known.items() if space.discrete}
        values = sp.Tuple(
            *(argument(name, arguments[name]) for name in sorted(arguments, key=lambda n: n not in counts))
        )
        terms = (copy_of(write, node), Call(family, values, sp.Tuple()))
        notes: list[Prose] = [("each entry",)] if is_entrywise(own) and len(node.indices) > node.plates else []
        if node.plates and low:
            letter = write.letters_for(node.indices[:1])[node.indices[0]]
            notes.append((line(letter, "in", WholeNumbers(low, write.size(node.sizes[0]))),))
        shown = terms if low else tuple(term.xreplace({write.i: sp.S.One}) for term in terms)
        lines.append(Line(shown, ("distributed",), say(", ".join(["{}"] * len(notes)), *notes)))
    return lines


def model_steps(write: TensorWriter, lines: Sequence[Line] = ()) -> list[Step]:
    """`lines` state the draws, where that is not as they were declared."""
    joint = write.joint
    sentences = [
        say(f"{{}} {'are' if nodes[1:] else 'is'} {words}", names_of(write, nodes))
        for role, words in _ROLES.items()
        if (nodes := [node for node in joint.having(role) if node.name not in joint.nodes.fixed])
    ]
    lines = lines or [own for draw in joint.graph.draws for own in draw_lines(write, draw)]
    steps = [
        Step(MODEL, "draws", ("The joint density is the product of these draws:",), tuple(lines), detail=Detail.BRIEF),
        Step(MODEL, "roles", say("Here " + "; ".join(["{}"] * len(sentences)) + ".", *sentences), detail=Detail.BRIEF),
    ]
    if fixed := joint.nodes.fixed:
        values = (
            line(whole(write, joint.nodes[name]), "=", sp.ImmutableMatrix(array).applyfunc(_as_typed))
            for name, array in fixed.items()
        )
        steps.append(Step(MODEL, "constants", ("The arrays of numbers are named",), tuple(values), detail=Detail.BRIEF))
    return [*steps, diagram_of(write, MODEL)]


def _as_typed(number: sp.Expr) -> sp.Expr:
    return sp.Integer(number) if float(number).is_integer() else number


def log_density_of(write: TensorWriter, own: Draw) -> sp.Expr:
    """log p(x | z), for all the copies of a variable given its random parents."""
    used = {part.variable for reference in own.references for part, _ in reference.parts()} - {own.name}
    parents = [node for node in write.joint.having("data", "latent") if node.name in used]
    return sp.log(density(write, [whole(write, write.joint.nodes[own.name])], wholes(write, parents)))


def itemised(parts: Sequence[tuple[sp.Expr, sp.Expr]]) -> tuple[sp.Expr, tuple[Line, ...]]:
    """From names and their values: the sum of the names, through which the values are checked, and a line for each."""
    return InOrder(*(Named(*part) for part in parts)), tuple(line(name, "=", value) for name, value in parts)


def log_joint_steps(write: TensorWriter) -> list[Step]:
    """The last step's first line is the whole log-joint."""
    parts = [(log_density_of(write, own.draw), write.plain(total(own.terms))) for own in write.joint.factors]
    left, reason = (
        sp.log(joint_density(write)),
        "Put each draw's arguments into its density, and add the logarithms over its copies:",
    )
    if len(parts) == 1:
        return [result_step(LOG_JOINT, "log_joint", reason, [line(left, "=", parts[0][1])])]
    added, lines = itemised(parts)
    return [
        Step(LOG_JOINT, "draws' terms", (reason,), lines, detail=Detail.BRIEF),
        result_step(LOG_JOINT, "log_joint", "The log-joint is their sum:", [line(left, "=", added)]),
    ]
