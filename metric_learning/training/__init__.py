"""Plans a run, and drives it."""
