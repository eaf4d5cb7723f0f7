"""Pretrained backbones, from a file or from Hugging Face, as NumPy arrays."""

import re
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from metric_learning.errors import InputError
from metric_learning.models.pdparams import read_pdparams

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_HUB_FILE = "model.safetensors"
_FILE_SUFFIXES = (".safetensors", ".pdparams", ".pt", ".pth", ".bin")


def read_weights(source: str | Path) -> dict[str, np.ndarray]:
    """The tensors of `source`, named as in a network's state_dict.

    `source` is a file, a folder that holds model.safetensors, or a Hugging Face name.
    """
    path = _locate(str(source))
    tensors = read_pdparams(path) if path.suffix.lower() == ".pdparams" else _read_safetensors(path)
    return {
        name if name.startswith(("backbone.", "neck.")) else f"backbone.{name}": tensor
        for name, tensor in tensors.items()
        if not name.endswith((".num_batches_tracked", ".mask_token"))
    }


def _locate(source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if path.is_dir():
        if not (path / _HUB_FILE).is_file():
            raise InputError(f"{source} holds no {_HUB_FILE}. Name the weights file itself.")
        return path / _HUB_FILE
    if not _HUB_NAME.fullmatch(source) or path.suffix.lower() in _FILE_SUFFIXES:
        raise InputError(
            f"{source}: no such file or folder. --pretrained_model takes a checkpoint, a weights "
            "file, a Hugging Face name such as timm/resnet18.a1_in1k, or none."
        )
    return _download(source)


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, _HUB_FILE)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(name, _HUB_FILE))
    except Exception as error:  # the hub's errors, and its HTTP client's, share no base
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"{name} is no file here, and its {_HUB_FILE} could not be fetched from Hugging Face: "
            f"{cause}\nCheck the name. Set HF_ENDPOINT to use a mirror; offline, copy the file "
            "here and give its path to --pretrained_model."
        ) from error


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    try:
        tensors = load_file(path)
    except (SafetensorError, TypeError, OSError) as error:
        raise InputError(
            f"{path} cannot be read as a safetensors file of float32 or float16 weights: {error}. "
            "Download it again, or convert it to that format."
        ) from error
    return {name: tensor.astype(np.float32, copy=False) for name, tensor in tensors.items()}
