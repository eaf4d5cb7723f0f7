"""Whatever only watches a run."""
