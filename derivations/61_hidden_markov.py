import numpy as np

import symgen as sg

title = "Hidden Markov models"
remarks = "The hidden labels now form a chain. The counts in the figures are simulated."

_random = np.random.default_rng(0)
_counts = _random.poisson(np.where(np.cumsum(_random.random(200) < 0.06) % 2, 9, 3))

counts = sg.hmm(sg.catalog.poisson)
counts.options.update(title="Counts with a hidden rate", data=_counts, states=2)
