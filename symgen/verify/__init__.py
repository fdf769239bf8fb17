"""Numerical checks that share no code with the rewrite rules."""
