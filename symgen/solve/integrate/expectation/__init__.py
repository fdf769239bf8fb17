"""Expectations under a family: one rule a file, and `expectations.py` to apply them."""
