"""Marking answers about a model of several variables."""
