"""The verbs, and the Derivation that users hold."""
