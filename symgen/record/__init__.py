"""The record of a derivation, and the notation in which it is written."""
