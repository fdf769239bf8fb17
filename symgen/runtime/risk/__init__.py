"""Minimising a risk: an interior-point method inside Newton's, and online steps."""
