"""Using a trained model: the embedder, exports and the index."""
