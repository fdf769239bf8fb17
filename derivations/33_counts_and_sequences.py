import symgen as sg

title = "Classifying counts and sequences"
remarks = (
    "Word counts and chains of symbols both give linear boundaries. For a whole sequence, add up the terms of its "
    "steps, and count the class's proportion once."
)

word_counts = sg.classifier(sg.catalog.multinomial, prior="conjugate")
word_counts.options.update(title="Word counts, with smoothing")

chains = sg.classifier(sg.catalog.markov_chain)
chains.options.update(
    title="A Markov chain for each class",
    names={"prev": "u"},
    remarks="One observation here is one step of a chain: u is the present symbol, and x the next. A sequence's "
    "probability is the product over its steps, given its first symbol. The rule for one step supposes that u alone "
    "says nothing of the class, as we suppose of a sequence's first symbol. The counts below are of steps; to classify "
    "whole sequences, take each class's proportion as its share of the sequences.",
)
