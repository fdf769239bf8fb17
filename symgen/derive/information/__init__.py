"""The parts of `fisher` and `kl`."""
