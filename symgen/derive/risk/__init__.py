"""The sheet, the checks and the questions for a risk."""
