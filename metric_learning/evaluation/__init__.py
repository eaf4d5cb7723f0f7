"""Neighbours, metrics and the report. Arrays in, numbers out; never imports Paddle."""
