"""Checks candidates point by point, and weighs what was found."""
