"""Two families in which one parameter has a closed form and the other has none."""

import symgen as sg

title = "Profile likelihood"
remarks = """For a given shape, the best rate or scale has a formula. Putting it back leaves a function of the shape \
alone, which is concave, so one equation in one unknown settles the fit."""

gamma = sg.mle(sg.catalog.gamma)
weibull = sg.mle(sg.catalog.weibull)
