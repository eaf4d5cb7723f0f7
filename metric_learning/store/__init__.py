"""An index's rows, in SQLite or PostgreSQL. No model, and no faiss."""
