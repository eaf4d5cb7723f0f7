"""Weights from Hugging Face, downloaded once into its cache."""

import logging
from pathlib import Path

from metric_learning.errors import InputError

HUB_FILE = "model.safetensors"
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-large": "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
    "facebook/dinov2-with-registers-small": "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    "facebook/dinov2-with-registers-base": "a1d738ccfa7ae170945f210395d99dde8adb1805",
    "facebook/dinov2-with-registers-large": "e4c89a4e05589de9b3e188688a303d0f3c04d0f3",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet34.a1_in1k": "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}
"""So that a name means the same weights for everyone. Other names follow their main branch."""


def download(name: str) -> Path:
    import huggingface_hub as hub

    revision = REVISIONS.get(name)
    cached = hub.try_to_load_from_cache(name, HUB_FILE, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    try:
        size = hub.get_hf_file_metadata(hub.hf_hub_url(name, HUB_FILE, revision=revision)).size
        logging.getLogger(__name__).info("Downloading %s, %.0f MB, once.", name, (size or 0) / 1e6)
        return Path(hub.hf_hub_download(name, HUB_FILE, revision=revision))
    except Exception as error:  # the hub's errors, and its HTTP client's, share no base
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"{name} is no file here, and its {HUB_FILE} could not be fetched from Hugging Face: "
            f"{cause}\nCheck the name. Set HF_ENDPOINT to use a mirror; offline, copy the file "
            "here and give its path to --pretrained_model."
        ) from error
