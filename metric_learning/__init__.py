"""Image embeddings for retrieval, trained on PaddlePaddle's static graphs."""
