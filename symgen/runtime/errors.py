"""The one error that users see."""


class SymgenError(ValueError):
    """A refusal. Its message names the cause, the place and the remedy."""
