import symgen as sg

title = "Classifying counts and sequences"
remarks = (
    "Word counts and chains of symbols both give linear boundaries. For a whole sequence, add up the terms of its "
    "steps, and count the class's proportion once."
)

word_counts = sg.classifier(sg.catalog.multinomial, prior="conjugate")
word_counts.options.update(title="Word counts, with smoothing")

chains = sg.classifier(sg.catalog.markov_chain)
chains.options.update(title="A Markov chain for each class", names={"prev": "u"})
