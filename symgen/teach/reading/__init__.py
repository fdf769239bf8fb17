"""From what a student typed to a tree. Nothing in the text is ever run."""
