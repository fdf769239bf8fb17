import symgen as sg

title = "Classifying counts and sequences"
remarks = "Word counts and chains of symbols both give linear boundaries."

word_counts = sg.classifier(sg.catalog.multinomial, prior="conjugate")
word_counts.options.update(title="Word counts, with smoothing")

chains = sg.classifier(sg.catalog.markov_chain)
chains.options.update(
    title="A Markov chain for each class",
    names={"prev": "u"},
    remarks="One observation here is one step of a chain: u is the present symbol, and x the next. We classify that "
    "step, and suppose that u alone says nothing of the class.",
)
