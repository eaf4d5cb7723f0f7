"""Indexes of earlier formats. Nothing here is imported until one is met."""
