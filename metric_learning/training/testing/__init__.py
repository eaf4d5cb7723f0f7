"""Scores the model while it trains."""
