"""The parts of `mle`, which the other verbs build on."""
