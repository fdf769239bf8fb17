"""Marginals, conditionals and expectations in closed form."""
