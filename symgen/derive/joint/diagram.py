"""The plate diagram of a declaration."""

import sympy as sp

from symgen.derive.joint.symbols import copy_of
from symgen.model.nodes import Node
from symgen.record.sheet import Arrow, Diagram, Vertex, VertexKind
from symgen.record.steps import Detail, Prose, listing, say
from symgen.record.tensor_writer import TensorWriter

_KINDS: dict[str, VertexKind] = {"data": "observed", "latent": "latent"}


def diagram_of(write: TensorWriter, section: str) -> Diagram:
    """Vertices come after their parents."""
    nodes = write.joint.nodes
    vertices: dict[Vertex, int] = {}
    arrows: dict[tuple[int, int], bool] = {}

    def place(node: Node, is_earlier: bool = False) -> int:
        plate = sp.Mul(*map(write.size, node.sizes[: node.plates])) if node.plates else None
        vertex = Vertex(_KINDS.get(node.role, "constant"), copy_of(write, node), plate)
        if is_earlier and node.plate == write.joint.rows:
            vertex = Vertex("earlier", vertex.label.xreplace({write.i: write.i - 1}), plate)
        return vertices.setdefault(vertex, len(vertices))

    for own in write.joint.graph.draws:
        parts = [pair for reference in own.references for pair in reference.parts()]
        values = {reference.variable for reference in own.references}
        parents = [
            (place(nodes[part.name], lagged), part.name not in values) for part, lagged in parts if part.name in nodes
        ]
        child = place(nodes[own.name])
        arrows |= {(parent, child): selects for parent, selects in parents}
    drawn = tuple(Arrow(*ends, selects) for ends, selects in arrows.items())
    kinds = {vertex.kind for vertex in vertices}
    legend = [
        ("Shaded circles are observed", True),
        ("open circles are latent", "latent" in kinds),
        ("a dotted circle is from the step before", "earlier" in kinds),
        ("dots are not random", "constant" in kinds),
    ]
    caption = say(
        "The model as a graph. {}. A plate repeats its contents as often as its corner says.{}",
        listing([words for words, applies in legend if applies]),
        " A dashed arrow is from a label, which picks the copy to use." if any(arrows.values()) else "",
    )
    labels = [vertex.label for vertex in vertices]
    in_words = _in_words(labels, drawn)
    return Diagram(
        section, "diagram", in_words, detail=Detail.BRIEF, vertices=tuple(vertices), arrows=drawn, caption=caption
    )


def _in_words(labels: list[sp.Basic], arrows: tuple[Arrow, ...]) -> Prose:
    clauses = [
        say("into {} from {}", label, listing(parents))
        for k, label in enumerate(labels)
        if (parents := [labels[arrow.tail] for arrow in arrows if arrow.head == k])
    ]
    return say("The model's graph has arrows " + "; ".join(["{}"] * len(clauses)) + ".", *clauses) if clauses else ()
