"""What a run keeps on disk. Never imports Paddle."""
