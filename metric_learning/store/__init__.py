"""An index's rows, vectors, originals and history, in SQLite or PostgreSQL. It runs no model."""
