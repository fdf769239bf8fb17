"""Fitting, summing and sampling a density that an energy declares."""
