"""Writes checkpoints, and copies them."""
