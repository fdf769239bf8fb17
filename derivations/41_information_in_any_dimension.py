"""The information of arrays, matrices and regressions."""

import symgen as sg

title = "Information in any dimension"

categorical = sg.fisher(sg.catalog.categorical)
gaussian = sg.fisher(sg.catalog.multivariate_normal)
regression = sg.fisher(sg.catalog.linear_regression)
logistic = sg.fisher(sg.catalog.logistic_regression)
