"""Maximise a log-likelihood in closed form where possible, and prove it."""
