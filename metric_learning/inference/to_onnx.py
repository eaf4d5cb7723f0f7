"""Turns a Paddle inference model into ONNX."""

import subprocess
import sys
from pathlib import Path

from metric_learning.errors import RunError
from metric_learning.inference.export_format import MODEL_FILES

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
    _tidy_onnx(target, output)


def quantize_onnx(folder: Path) -> None:
    """To ONNX Runtime's MatMulNBits, which scales each token's numbers in blocks of their own.

    One scale for a whole tensor, as `quantize_dynamic` has, is spoilt by a few huge activations.
    """
    import onnx
    import onnxruntime
    from onnxruntime.quantization import matmul_nbits_quantizer as quantizers

    quantizers.logger.setLevel("WARNING")
    path = folder / "model.onnx"
    # Only weights that are plain initializers are quantised, so constants are folded first.
    folding = onnxruntime.SessionOptions()
    folding.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    folding.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(
        path.read_bytes(),
        folding,
        ["CPUExecutionProvider"],
        disabled_optimizers=["MatMulAddFusion"],
    )
    config = quantizers.DefaultWeightOnlyQuantConfig(
        block_size=128, is_symmetric=True, accuracy_level=4, bits=8
    )
    quantizer = quantizers.MatMulNBitsQuantizer(onnx.load(path), bits=8, algo_config=config)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def _tidy_onnx(path: Path, output: str) -> None:
    """Names the output, and drops the unused constants that ONNX Runtime warns of at each load."""
    import onnx

    model = onnx.load(path)
    graph = model.graph
    graph.node.append(onnx.helper.make_node("Identity", [graph.output[0].name], [output]))
    graph.output[0].name = output
    used = {name for node in graph.node for name in node.input}
    has_subgraphs = any(node.op_type in ("If", "Loop") for node in graph.node)
    for place, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Constant" and node.output[0] not in used and not has_subgraphs:
            del graph.node[place]
    onnx.save(model, path)
