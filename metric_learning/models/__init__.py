"""Backbones, the embedding neck, and pretrained weights."""
