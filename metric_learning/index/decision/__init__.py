"""The last stage of a search: evidence in, a verdict out. And how that rule is calibrated."""
