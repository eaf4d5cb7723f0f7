"""Adding, editing, following files and moving to another model."""
