"""Stand-alone NumPyro models of z-scores in any number of conditions, to copy and to compare."""
