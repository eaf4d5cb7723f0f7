"""The tables that both databases have. Each adds its own for the vectors.

Users' text is kept as BYTEA: names and labels may hold NUL, or bytes that are no UTF-8.
"""

KEY_BYTES = 2000
"""So much of a path is indexed. PostgreSQL indexes no more than about 2,700 bytes."""
BOX_COLUMNS = ("box_left", "box_top", "box_right", "box_bottom", "box_angle")
_BOX = ", ".join(f"{name} BIGINT" for name in BOX_COLUMNS)

TABLES = {
    "gallery_settings": "name TEXT PRIMARY KEY, lasting INTEGER, content BYTEA NOT NULL",
    "gallery_images": f"""
        id INTEGER PRIMARY KEY, label BYTEA, removed TEXT, identity BYTEA, path BYTEA, {_BOX},
        digest TEXT, stamp TEXT, kept INTEGER, source_label BYTEA, corrected INTEGER,
        home BYTEA, mount BYTEA, attributes TEXT, checksum BIGINT""",
    "gallery_attributes": "pair BYTEA, id INTEGER, PRIMARY KEY (pair, id)",
    "gallery_trash": """
        id INTEGER, fingerprint TEXT, removed_at BIGINT, embedding BYTEA,
        PRIMARY KEY (id, fingerprint)""",
    "gallery_labels": "label BYTEA PRIMARY KEY, folded BYTEA, images BIGINT, confused_with BYTEA",
    "gallery_former_labels": "label BYTEA PRIMARY KEY, successor BYTEA",
    "gallery_sources": "name BYTEA PRIMARY KEY, place BIGINT, record BYTEA",
    "gallery_reviews": """
        low INTEGER, high INTEGER, reviewer BYTEA, same INTEGER, change BIGINT,
        low_label BYTEA, high_label BYTEA, PRIMARY KEY (low, high, reviewer)""",
    "gallery_features": """
        kind TEXT, id INTEGER, revision BIGINT, live INTEGER, content BYTEA,
        PRIMARY KEY (kind, id)""",
    "gallery_samples": f"""
        id INTEGER PRIMARY KEY, digest TEXT, label BYTEA, name BYTEA, {_BOX},
        removed_at BIGINT, embedding BYTEA""",
    "gallery_originals": "digest TEXT PRIMARY KEY, name TEXT, checksum TEXT",
    "gallery_models": "name TEXT PRIMARY KEY, retired_at BIGINT, record BYTEA",
    "gallery_changes": """
        id INTEGER PRIMARY KEY, made_at BIGINT, action TEXT, summary BYTEA, images BIGINT,
        undoes BIGINT, undone_by BIGINT, request_key BYTEA, reply BYTEA""",
    "gallery_edits": """
        change BIGINT, kind TEXT, subject BYTEA, content BYTEA,
        PRIMARY KEY (change, kind, subject)""",
}
_INDEXES = {
    "gallery_images_identity": f"gallery_images (substr(identity, 1, {KEY_BYTES}))",
    "gallery_images_path": f"gallery_images (substr(path, 1, {KEY_BYTES}))",
    "gallery_images_digest": "gallery_images (digest)",
    "gallery_images_label": "gallery_images (label, removed, id)",
    "gallery_labels_folded": "gallery_labels (folded)",
    "gallery_reviews_high": "gallery_reviews (high)",
    "gallery_features_id": "gallery_features (id)",
    "gallery_features_revision": "gallery_features (kind, revision)",
    "gallery_samples_digest": "gallery_samples (digest)",
    "gallery_changes_key": "gallery_changes (request_key)",
    "gallery_edits_subject": "gallery_edits (subject)",
}
SCHEMA = (
    *(f"CREATE TABLE {name} ({columns})" for name, columns in TABLES.items()),
    *(f"CREATE INDEX {name} ON {columns}" for name, columns in _INDEXES.items()),
)
EVERY_TABLE = (*TABLES, "gallery_vectors", "gallery_files", "gallery_pictures", "gallery_model")
"""With each database's own, and those of earlier formats."""
