"""The gallery: its changes, search, and the known-or-unknown decision."""
