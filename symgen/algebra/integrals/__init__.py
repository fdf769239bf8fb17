"""Integrals and sums in closed form, by a few identities. Start with `matching.py`."""
