"""Fitting a model of several variables: the loops, and the numerical routines that its generated updates call."""
