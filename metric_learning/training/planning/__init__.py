"""Settles and checks a run before any program is built."""
