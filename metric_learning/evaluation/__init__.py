"""`eval`: which images, which models, and watching a run."""
