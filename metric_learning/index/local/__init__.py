"""Local features: their upkeep, votes, matching and trial."""
