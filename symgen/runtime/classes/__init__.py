"""One member of a family for each class: classifiers, mixtures and hidden Markov models."""
