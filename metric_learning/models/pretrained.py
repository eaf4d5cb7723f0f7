"""Pretrained backbones, from a file or from Hugging Face, as NumPy arrays."""

import os
import re
from functools import partial
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from metric_learning.errors import InputError
from metric_learning.models.hub import HUB_FILE, Repository
from metric_learning.models.names import is_of_text_tower, with_dinov2_names, with_timm_names
from metric_learning.models.pdparams import read_pdparams
from metric_learning.models.settings import pixel_statistics, read_settings
from metric_learning.models.table import MODELS
from metric_learning.models.tensor_folder import read_tensor, tensor_files

USUAL_WEIGHTS = {
    name for each in MODELS.values() for name in (each.pretrained, *each.other_weights)
}
"""The table has their settings, so their weights alone are enough, also without the network."""
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_SUFFIXES = (".safetensors", ".pdparams", ".pt", ".pth", ".bin")
_CONVERT_FIRST = {
    **dict.fromkeys(
        (".tar", ".tgz", ".gz", ".zip"), "is an archive. Unpack it, and give the folder"
    ),
    **dict.fromkeys(
        (".pdiparams", ".pdmodel", ".pdopt"), "holds no named weights. Give the .pdparams file"
    ),
}


def read_weights(source: str | Path) -> dict[str, np.ndarray]:
    """The tensors of `source`, named as in a network's state_dict.

    `source` is a file, a folder that holds weights, or a Hugging Face name.
    """
    source = str(source)
    path = _locate(source)
    if path is None:
        repository = Repository(source)
        settings = (
            {} if source in USUAL_WEIGHTS else read_settings(repository.optional_file, source)
        )
        path = repository.weights()
    else:
        settings = read_settings(partial(_beside, path), source) if path.name == HUB_FILE else {}
    if path.is_dir():
        tensors = with_timm_names({x.name: read_tensor(x) for x in tensor_files(path)}, path)
    elif path.suffix.lower() == ".pdparams":
        tensors = with_timm_names(read_pdparams(path), path)
    elif fault := _CONVERT_FIRST.get(path.suffix.lower()):
        raise InputError(f"{path} {fault}.")
    else:
        tensors = _read_safetensors(path)
    weights = {
        name if name.startswith(("backbone.", "neck.")) else f"backbone.{name}": tensor
        for name, tensor in tensors.items()
        if not name.endswith((".num_batches_tracked", ".mask_token"))
    }
    return weights | pixel_statistics(settings, weights, source)


def _locate(source: str) -> Path | None:
    """None for a name on Hugging Face."""
    path = Path(source).expanduser()
    if os.path.isfile(path):
        return path
    if os.path.isfile(path / HUB_FILE):
        return path / HUB_FILE
    if os.path.isdir(path) and tensor_files(path):
        return path
    # PaddleCV and PaddleClas name a file without its suffix. PaddleCV also makes an empty folder.
    if os.path.isfile(f"{path}.pdparams"):
        return Path(f"{path}.pdparams")
    if os.path.isdir(path):
        if len(files := list(path.glob("[!.]*.pdparams"))) == 1:
            return files[0]
        raise InputError(
            f"{source} holds no {HUB_FILE}, no single .pdparams file, and no file for each tensor "
            "(conv1_weights, ...). Name the weights file, or the folder that holds them."
        )
    if not _HUB_NAME.fullmatch(source) or path.suffix.lower() in _FILE_SUFFIXES:
        raise InputError(
            f"{source}: no such file or folder. --pretrained_model takes a checkpoint, a weights "
            "file, a Hugging Face name such as timm/resnet18.a1_in1k, or none."
        )
    return None


def _beside(weights: Path, name: str) -> Path | None:
    return weights.with_name(name) if weights.with_name(name).is_file() else None


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    try:
        with safe_open(path, "numpy") as file:
            names = [name for name in file.keys() if not is_of_text_tower(name)]  # noqa: SIM118
            tensors = with_dinov2_names({name: file.get_tensor(name) for name in names})
    except (SafetensorError, TypeError, OSError) as error:
        raise InputError(
            f"{path} cannot be read as a safetensors file of float32 or float16 weights: {error}. "
            "Download it again, or convert it to that format."
        ) from error
    return {name: tensor.astype(np.float32, copy=False) for name, tensor in tensors.items()}
