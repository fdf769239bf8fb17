"""Numerical checks of each result against the user's own formula."""
