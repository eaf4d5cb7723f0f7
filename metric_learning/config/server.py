"""The options of `serve`."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from metric_learning.config.base import Options

TOKEN_VARIABLE = "METRIC_LEARNING_TOKEN"


class ListeningOptions(Options):
    """Server"""

    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    """The address to listen on. Any but this machine's own (loopback) needs a token."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    """The port; 0 takes a free one."""
    token_file: Path | None = Field(
        None, description=f"Holds the token that requests must send. Left out: ${TOKEN_VARIABLE}."
    )
    read_only: bool = False
    """Refuse every change to the gallery."""
    keep_alive_seconds: PositiveInt = 75
    """How long an idle connection stays open. Keep it above your load balancer's own time."""


class Limits(Options):
    """Limits"""

    max_queue: PositiveInt = 64
    """Searches that may be under way or waiting; more get 503. Changes have as many places."""
    max_upload_mb: PositiveFloat = 64
    """Megabytes in one request."""
    max_images: Annotated[int, Field(ge=1, le=1000)] = 64
    """Images in one request."""
    max_megapixels: Annotated[float, Field(gt=0, le=500)] = 120
    """Millions of pixels in one image."""


class ServerOptions(ListeningOptions, Limits):
    """Both groups."""
