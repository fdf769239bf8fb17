"""The practice server: sheets, exercises, verdicts and hints in a browser."""
