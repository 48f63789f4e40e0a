"""Ids, loci and alleles in a form that can be compared between files."""
