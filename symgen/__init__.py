"""symgen."""
