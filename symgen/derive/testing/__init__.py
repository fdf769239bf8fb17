"""The parts of the tests of hypotheses."""
