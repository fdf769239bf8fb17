import sympy as sp

import symgen as sg

title = "Classifying counts and sequences"
remarks = "Word counts give a linear boundary. One step of a chain of symbols has a weight for each pair of symbols."

word_counts = sg.classifier(sg.catalog.multinomial, prior="conjugate")
word_counts.options.update(title="Word counts, with smoothing")

chains = sg.classifier(sg.catalog.markov_chain)
chains.options.update(
    title="A Markov chain for each class",
    names={"prev": "u"},
    remarks=[
        "One observation here is one step of a chain: ",
        sp.Symbol("prev"),
        " is the present symbol, and ",
        sp.Symbol("x"),
        " the next. We classify that step, and suppose that the present symbol alone says nothing of the class.",
    ],
)
