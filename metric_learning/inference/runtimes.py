"""What runs a model: our own test program for weights, and an export's own runtime for it."""

import sys
import threading
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.checkpoint.model import Model
from metric_learning.config.model import DeviceOptions
from metric_learning.errors import InputError
from metric_learning.inference.export_format import OUTPUTS, AnyModel, Export
from metric_learning.kernels.startup import prepare_process
from metric_learning.threads import thread_count


class Runtime(Protocol):
    """Any thread may call it, at any time."""

    width: int

    def run(self, inputs: np.ndarray) -> Tensors:
        """A uint8 batch, [batch, height, width, channels], to unit `embeddings` or `boxes`."""


def start_runtime(model: AnyModel, device: DeviceOptions) -> Runtime:
    """An export runs as it was written, on a CPU: its scores are what a deployment gets."""
    if isinstance(model, Model):
        from metric_learning.graph.encoder import Encoder  # imports Paddle
        from metric_learning.graph.executor import Executor

        executor = Executor(device)
        if device.precision == "auto" and model.precision == "int8":
            executor = executor.in_int8() or executor
        return Encoder.of(model, executor)
    try:
        return _OnnxRuntime(model) if model.format == "onnx" else _PaddleInference(model)
    except Exception as error:  # the runtimes' errors share no narrower base
        cause = str(error).strip().splitlines() or [type(error).__name__]
        raise InputError(
            f"{model.folder} cannot be loaded ({cause[0][:200]}). Export it again."
        ) from error


def require_onnx(*modules: str) -> None:
    missing = [name for name in modules if find_spec(name) is None]
    if "paddle2onnx" in missing and sys.version_info >= (3, 13):
        raise InputError(
            "writing ONNX needs paddle2onnx, which has no release for Python 3.13 or later. "
            "Export under Python 3.10 to 3.12, or give --format paddle."
        )
    if missing:
        raise InputError(
            f"ONNX needs {' and '.join(missing)}: pip install 'paddle-metric-learning[onnx]'."
        )


class _OnnxRuntime:
    def __init__(self, export: Export) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = ["CPUExecutionProvider"]
        self._session = onnxruntime.InferenceSession(*export.model_files, options, providers)
        self._input, self._output = export.card.input, OUTPUTS[export.task]
        self.width = export.card.embedding_size or 0

    def run(self, inputs: np.ndarray) -> Tensors:
        return {self._output: self._session.run(None, {self._input: inputs})[0]}


class _PaddleInference:
    def __init__(self, export: Export) -> None:
        prepare_process()
        from paddle import inference

        config = inference.Config(*map(str, export.model_files))
        config.disable_glog_info()
        config.disable_mkldnn()
        config.switch_ir_optim(False)
        config.set_cpu_math_library_num_threads(thread_count())
        self._predictor, self._lock = inference.create_predictor(config), threading.Lock()
        self._input, self._output = export.card.input, OUTPUTS[export.task]
        self.width = export.card.embedding_size or 0

    def run(self, inputs: np.ndarray) -> Tensors:
        predictor = self._predictor
        with self._lock:  # it has one input buffer
            predictor.get_input_handle(self._input).copy_from_cpu(np.ascontiguousarray(inputs))
            predictor.run()
            output = predictor.get_output_handle(predictor.get_output_names()[0])
            return {self._output: output.copy_to_cpu()}
