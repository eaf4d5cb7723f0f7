"""Turns a Paddle inference model into ONNX."""

import subprocess
import sys
from pathlib import Path

from metric_learning.errors import RunError
from metric_learning.inference.export_format import MODEL_FILES
from metric_learning.kernels.startup import root_logger_kept

_CONVERT = (
    "import sys, paddle2onnx; "
    "paddle2onnx.export(*sys.argv[1:], opset_version=17, optimize_tool='None')"
)


def convert_to_onnx(folder: Path, output: str) -> None:
    """In a process of its own: the converter prints to stdout, and aborts on what it lacks."""
    sources, target = [folder / name for name in MODEL_FILES["paddle"]], folder / "model.onnx"
    command = [sys.executable, "-c", _CONVERT, *map(str, sources), str(target)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode or not target.exists() or not target.stat().st_size:
        lines = (done.stdout + done.stderr).strip().splitlines()
        said = "\n".join([line for line in lines if "[ERROR]" in line][:6] or lines[-6:])
        raise RunError(f"paddle2onnx could not convert the model:\n{said}")
    for file in sources:
        file.unlink()
    _name_output(target, output)
    _fold_constants(target)


def quantize_onnx(folder: Path) -> None:
    """To ONNX Runtime's MatMulNBits, which scales each token's numbers in blocks of their own.

    One scale for a whole tensor, as `quantize_dynamic` has, is spoilt by a few huge activations.
    """
    import onnx

    with root_logger_kept():
        from onnxruntime.quantization import matmul_nbits_quantizer as quantizers
    path = folder / "model.onnx"
    _fold_constants(path)  # an earlier release's export may still need it
    config = quantizers.DefaultWeightOnlyQuantConfig(
        block_size=128, is_symmetric=True, accuracy_level=4, bits=8
    )
    quantizer = quantizers.MatMulNBitsQuantizer(onnx.load(path), algo_config=config)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def _name_output(path: Path, output: str) -> None:
    import onnx

    model = onnx.load(path)
    graph = model.graph
    graph.node.append(onnx.helper.make_node("Identity", [graph.output[0].name], [output]))
    graph.output[0].name = output
    onnx.save(model, path)


def _fold_constants(path: Path) -> None:
    """Once, here, and not at every start. The quantiser also takes only weights that are folded."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # it warns of each unused constant that it drops
    providers = ["CPUExecutionProvider"]
    onnxruntime.InferenceSession(
        path.read_bytes(), options, providers, disabled_optimizers=["MatMulAddFusion"]
    )
