"""Words as unit vectors, in the space of the untuned SigLIP 2's images. It imports Paddle."""

from pathlib import Path

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

from metric_learning.config.model import DeviceOptions
from metric_learning.errors import InputError
from metric_learning.graph.executor import Executor, Net
from metric_learning.kernels.stock import Operators
from metric_learning.models.hub import Repository
from metric_learning.models.names import siglip_name
from metric_learning.models.text import TextTransformer

_TOWER = "text_model."
_TOKENS = f"{_TOWER}embeddings.token_embedding.weight"
_POSITIONS = f"{_TOWER}embeddings.position_embedding.weight"


class TextEmbedder:
    """The table of tokens is two thirds of the model, so only a text's own rows are read."""

    def __init__(self, weights: Path, tokenizer: Path, device: DeviceOptions) -> None:
        self._file, self._tokenizer = weights, Tokenizer.from_file(str(tokenizer))
        with safe_open(weights, "numpy") as file:
            self._positions = file.get_tensor(_POSITIONS)
            tensors = {
                siglip_name(name.removeprefix(_TOWER)): file.get_tensor(name)
                for name in file.keys()  # noqa: SIM118
                if name.startswith(_TOWER) and name not in (_TOKENS, _POSITIONS)
            }
        length, width = self._positions.shape
        depth = sum(name.endswith("norm1.bias") for name in tensors)

        def net(operators: Operators) -> Net:
            model = TextTransformer(operators, length, width, depth)
            return Net({"embeddings": model(model.inputs)}, {"weights": dict(model.state_dict())})

        self._executor = Executor(device.model_copy(update={"precision": "fp32"}))
        self._program = self._executor.build(net)
        self._executor.load(self._program, tensors, seed=0)

    @classmethod
    def pretrained(cls, name: str, device: DeviceOptions) -> "TextEmbedder":
        repository = Repository(name)
        if (tokenizer := repository.optional_file("tokenizer.json")) is None:
            raise InputError(f"{name} has no tokenizer.json.")
        return cls(repository.weights(), tokenizer, device)

    def embed(self, text: str) -> np.ndarray:
        """In lower case, as the model was trained. The tokenizer pads it."""
        words = " ".join(text.encode(errors="replace").decode().lower().split())
        ids, length = self._tokenizer.encode(words).ids, len(self._positions)
        if len(ids) > length:
            raise InputError(f"text: the model reads {length} tokens, and this has {len(ids)}.")
        with safe_open(self._file, "numpy") as file:
            table = file.get_slice(_TOKENS)
            tokens = np.vstack([table[id : id + 1] for id in ids])
        feed = {"inputs": (tokens + self._positions)[None]}
        return self._executor.run(self._program, feed)["embeddings"][0]
