"""Known or unknown: the rule that a gallery fits to itself, and its answers."""
