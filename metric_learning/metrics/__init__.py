"""Neighbours and metrics. Arrays in, numbers out; never imports Paddle."""
