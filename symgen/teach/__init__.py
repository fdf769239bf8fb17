"""Reading students' answers, and judging them against a derivation."""
