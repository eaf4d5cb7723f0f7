"""Labels for photos that have none: grouping, and the review of pairs."""
