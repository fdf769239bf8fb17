"""Algorithms for a model of several variables. Each is a rule on the conditionals, and builds an Iteration."""
