"""The gallery: its stores, search, and the known-or-unknown decision."""
