"""The information of arrays, matrices and regressions."""

import symgen as sg

title = "Information in any dimension"
remarks = (
    "The same argument serves for a parameter with many entries. A constraint, such as a sum of one or the symmetry of "
    "a matrix, leaves fewer directions to move in, and the bound is taken over those alone."
)

categorical = sg.fisher(sg.catalog.categorical)
gaussian = sg.fisher(sg.catalog.multivariate_normal)
regression = sg.fisher(sg.catalog.linear_regression)
logistic = sg.fisher(sg.catalog.logistic_regression)
