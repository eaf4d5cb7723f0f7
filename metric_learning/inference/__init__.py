"""A model in use: images to vectors, and writing exports."""
