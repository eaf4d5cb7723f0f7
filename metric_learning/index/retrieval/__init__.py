"""The second stage of a search: candidates from each kind of feature."""
