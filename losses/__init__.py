"""Graph fragments: (embeddings, labels) -> the loss, and named values to log."""
