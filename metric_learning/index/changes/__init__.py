"""Adding, editing, syncing and rebuilding, and the history that each of them writes."""
