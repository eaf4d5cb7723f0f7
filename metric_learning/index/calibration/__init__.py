"""What is fitted to a stored gallery: its rule and its local features. And how well it answers."""
