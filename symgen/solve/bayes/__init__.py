"""Priors and posteriors in closed form."""
