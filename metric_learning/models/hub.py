"""Weights from Hugging Face, downloaded once into its cache."""

import logging
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from metric_learning.errors import InputError
from metric_learning.models.table import MODELS

HUB_FILE = "model.safetensors"
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-large": "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
    "facebook/dinov2-with-registers-small": "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    "facebook/dinov2-with-registers-base": "a1d738ccfa7ae170945f210395d99dde8adb1805",
    "facebook/dinov2-with-registers-large": "e4c89a4e05589de9b3e188688a303d0f3c04d0f3",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "google/siglip2-base-patch16-256": "3f9f96cb90da5dbc758b01813f2f6f1aee24c1ab",
    "google/siglip2-base-patch16-384": "f775b65a79762255128c981547af89addcfe0f88",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet34.a1_in1k": "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}
"""So that a name means the same weights for everyone. Other names follow their main branch."""
RETRY_SECONDS = (1, 4, 16)
_LONGEST_RETRY_SECONDS = 60
_BUSY = (429, 500, 502, 503, 504)
_OFFLINE = (
    "Set HF_ENDPOINT to use a mirror. Offline, copy the repository's files here, and give their "
    "folder to --pretrained_model."
)
log = logging.getLogger(__name__)


class DownloadError(InputError):
    """The hub could not be reached, or would not give the file."""


def is_cached(name: str) -> bool:
    """Whether the weights of this name need no download."""
    import huggingface_hub as hub

    return isinstance(hub.try_to_load_from_cache(name, HUB_FILE, revision=REVISIONS.get(name)), str)


class Repository:
    """The files of one model, all from one commit. Those in the cache need no network."""

    def __init__(self, name: str) -> None:
        self._name, self._revision = name, REVISIONS.get(name)
        if isinstance(cached := self._cached(HUB_FILE), str):
            self._revision = Path(cached).parent.name

    def weights(self) -> Path:
        if (path := self.optional_file(HUB_FILE)) is None:
            raise DownloadError(
                f"{self._name} has no {HUB_FILE}. Convert its weights to that format, and give "
                "the file to --pretrained_model."
            )
        return path

    def optional_file(self, file: str) -> Path | None:
        """None only if the hub says that there is no such file."""
        if (cached := self._cached(file)) is None:
            path = self._download_with_retries(file)
        else:
            path = Path(cached) if isinstance(cached, str) else None
        if path is not None:
            self._revision = path.parent.name
        return path

    def _download_with_retries(self, file: str) -> Path | None:
        waits = iter(RETRY_SECONDS)
        while True:
            try:
                return self._download(file)
            except Exception as error:  # the hub's errors, and its HTTP client's, share no base
                status, headers = _reply(error)
                if status not in _BUSY or (seconds := next(waits, None)) is None:
                    raise DownloadError(
                        f"{self._name} is not in the cache, and its {file} could not be fetched "
                        f"from Hugging Face: {_explained(error)}"
                    ) from error
            if (asked := headers.get("Retry-After", "")).isdecimal():
                seconds = min(int(asked), _LONGEST_RETRY_SECONDS)
            log.info("Hugging Face answered %d; trying again in %d s.", status, seconds)
            time.sleep(seconds)

    def _cached(self, file: str) -> Any:
        """A path; None if the cache does not know; else a mark that the file does not exist."""
        import huggingface_hub as hub

        return hub.try_to_load_from_cache(self._name, file, revision=self._revision)

    def _download(self, file: str) -> Path | None:
        import huggingface_hub as hub

        name, revision = self._name, self._revision
        try:
            # Asked first, since a download reports most faults as a lost connection.
            size = hub.get_hf_file_metadata(hub.hf_hub_url(name, file, revision=revision)).size
        except hub.utils.EntryNotFoundError:
            # Only a download makes the cache remember this, for use offline.
            with suppress(hub.utils.EntryNotFoundError):
                hub.hf_hub_download(name, file, revision=revision)
            return None
        if file == HUB_FILE:
            log.info("Downloading %s, %s MB, once.", name, f"{(size or 0) / 1e6:,.0f}")
        return Path(hub.hf_hub_download(name, file, revision=revision))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _reply(error: Exception) -> tuple[int | None, Any]:
    """The status and the headers of the HTTP reply behind an error."""
    for cause in _causes(error):
        if (response := getattr(cause, "response", None)) is not None:
            return response.status_code, response.headers
    return None, {}


def _explained(error: Exception) -> str:
    status, headers = _reply(error)
    if headers.get("X-Error-Code") == "GatedRepo":
        return (
            "the model is gated.\nAccept its terms on its page there, and set HF_TOKEN to a token "
            "of that account."
        )
    if headers.get("X-Error-Code") == "RevisionNotFound":
        return f"the revision that we need is not there.\n{_OFFLINE}"
    if status in (401, 404):  # without a token, the hub answers 401 for what does not exist
        return (
            f"there is no such model, or it is private (HTTP {status}).\nCheck the name. For a "
            "private model, set HF_TOKEN."
        )
    if status in _BUSY:
        return f"it is busy or down (HTTP {status}). Try again later.\n{_OFFLINE}"
    if status is not None:
        return f"the request was refused (HTTP {status}).\n{_OFFLINE}"
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    if any(isinstance(each, ssl.SSLCertVerificationError) for each in _causes(error)):
        return (
            f"the certificate is not trusted: {cause}\nBehind a proxy, set SSL_CERT_FILE and "
            "REQUESTS_CA_BUNDLE to a file with its certificate."
        )
    cached = [name for name, each in MODELS.items() if is_cached(each.pretrained or "none")]
    instead = f" These models need no download: {', '.join(cached)}." if cached else ""
    return f"{cause}\n{_OFFLINE}{instead}"
