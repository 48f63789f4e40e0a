"""The z-scores of a result file: which columns give them, and their value in each row."""
