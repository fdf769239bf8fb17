"""Regressors: the conditional mean of one part of the data."""
