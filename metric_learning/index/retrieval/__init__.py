"""Candidates from each kind of feature."""
