import sympy as sp

import symgen as sg

title = "Classifying counts and sequences"
remarks = """A document can be classified by how often each word appears in it, and that gives a linear boundary. \
When we classify one step of a sequence, the boundary has a weight for each pair of successive symbols."""

word_counts = sg.classifier(sg.catalog.multinomial, prior="conjugate")
word_counts.options.update(
    title="Word counts, with smoothing",
    remarks="One observation is a document of a known length. It has a count for each word of the vocabulary.",
)

chains = sg.classifier(sg.catalog.markov_chain)
chains.options.update(
    title="A Markov chain for each class",
    names={"prev": "u"},
    remarks=[
        "One observation here is one step of a chain: ",
        sp.Symbol("prev"),
        " is the present symbol, and ",
        sp.Symbol("x"),
        " the next. We classify that step, and suppose that the present symbol alone says nothing of the class. "
        "The steps that we learn from are drawn independently, each from a chain of its own, with its own label.",
    ],
)
