"""Moved to `html`."""

from metric_learning.report.html import small_picture

__all__ = ["small_picture"]
