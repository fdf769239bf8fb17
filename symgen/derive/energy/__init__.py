"""The sheet, the checks and the questions for an energy."""
