"""One scheduling attempt, which spans both cycles: its state, its outcome and its record."""
