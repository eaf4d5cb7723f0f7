"""The tables that both databases have. Each adds its own for the vectors.

Users' text is kept as BYTEA: names and labels may hold NUL, or bytes that are no UTF-8.
"""

KEY_BYTES = 2000
"""So much of a path is indexed. PostgreSQL indexes no more than about 2,700 bytes."""

TABLES = {
    "gallery_settings": "name TEXT PRIMARY KEY, lasting INTEGER, content BYTEA NOT NULL",
    "gallery_labels": """
        id INTEGER PRIMARY KEY, name BYTEA, folded BYTEA, successor INTEGER, root INTEGER,
        images BIGINT, confused_with INTEGER""",
    "gallery_images": """
        id INTEGER PRIMARY KEY, label INTEGER, removed TEXT, identity BYTEA, path BYTEA,
        digest TEXT, kept INTEGER, source INTEGER, sighting BYTEA, flaw TEXT, record TEXT,
        checksum BIGINT""",
    "gallery_attributes": "pair BYTEA, id INTEGER, PRIMARY KEY (pair, id)",
    "gallery_trash": """
        id INTEGER, fingerprint TEXT, removed_at BIGINT, embedding BYTEA,
        PRIMARY KEY (id, fingerprint)""",
    "gallery_tombstones": "place BYTEA PRIMARY KEY, content BYTEA",
    "gallery_sources": "name BYTEA PRIMARY KEY, place BIGINT, record BYTEA",
    "gallery_reviews": """
        low INTEGER, high INTEGER, reviewer BYTEA, same INTEGER, change BIGINT, settles INTEGER,
        label INTEGER, low_label INTEGER, high_label INTEGER, PRIMARY KEY (low, high, reviewer)""",
    "gallery_review_moves": "id INTEGER PRIMARY KEY, label INTEGER, given INTEGER",
    "gallery_features": """
        kind TEXT, id INTEGER, revision BIGINT, live INTEGER, content BYTEA,
        PRIMARY KEY (kind, id)""",
    "gallery_samples": """
        id INTEGER PRIMARY KEY, digest TEXT, label INTEGER, record BYTEA, embedding BYTEA""",
    "gallery_originals": "digest TEXT PRIMARY KEY, name TEXT, checksum TEXT",
    "gallery_models": "name TEXT PRIMARY KEY, record BYTEA",
    "gallery_changes": """
        id INTEGER PRIMARY KEY, made_at BIGINT, action TEXT, summary BYTEA, images BIGINT,
        undoes BIGINT, undone_by BIGINT, batch BYTEA""",
    "gallery_edits": """
        change BIGINT, kind TEXT, subject BYTEA, content BYTEA,
        PRIMARY KEY (change, kind, subject)""",
    "gallery_requests": "request_key BYTEA PRIMARY KEY, change BIGINT, reply BYTEA",
}
_INDEXES = {
    "gallery_images_identity": f"gallery_images (substr(identity, 1, {KEY_BYTES}))",
    "gallery_images_path": f"gallery_images (substr(path, 1, {KEY_BYTES}))",
    "gallery_images_digest": "gallery_images (digest)",
    "gallery_images_label": "gallery_images (label, removed, id)",
    "gallery_labels_folded": "gallery_labels (folded)",
    "gallery_labels_root": "gallery_labels (root)",
    "gallery_tombstones_content": "gallery_tombstones (content)",
    "gallery_reviews_high": "gallery_reviews (high)",
    "gallery_features_id": "gallery_features (id)",
    "gallery_features_revision": "gallery_features (kind, revision)",
    "gallery_samples_digest": "gallery_samples (digest)",
    "gallery_edits_subject": "gallery_edits (subject)",
}
SCHEMA = (
    *(f"CREATE TABLE {name} ({columns})" for name, columns in TABLES.items()),
    *(f"CREATE INDEX {name} ON {columns}" for name, columns in _INDEXES.items()),
)
OWN_TABLES = ("gallery_vectors", "gallery_files")
"""Each database defines these in its own way."""
EARLIER_TABLES = ("gallery_pictures", "gallery_model", "gallery_former_labels")
