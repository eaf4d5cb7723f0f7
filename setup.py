import os
from pathlib import Path

from setuptools import find_packages, setup

# These live at the top level, but install inside the package: users have their own losses.py.
INNER = ("losses", "readers")
OWN = find_packages(include=["metric_learning*"], exclude=[f"metric_learning.{x}*" for x in INNER])

setup(
    name="paddle-metric-learning",
    version="0.1.0",
    description="Image embeddings for retrieval, trained on PaddlePaddle's static graphs",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.10",
    packages=[
        *OWN,
        *(f"metric_learning.{name}" for name in find_packages(include=[f"{x}*" for x in INNER])),
    ],
    package_dir={"metric_learning": "metric_learning"}
    | {f"metric_learning.{name}": name for name in INNER},
    package_data={
        "metric_learning": [
            "py.typed",
            "config/recipes/**/*.yaml",
            "kernels/**/*.cc",
            "kernels/**/*.h",
        ],
        "metric_learning.report": ["templates/*"],
        "metric_learning.server": ["page/*"],
    },
    install_requires=[
        # paddlepaddle would overwrite paddlepaddle-gpu, which installs into the same folder.
        *([] if os.environ.get("KEEP_PADDLE") == "1" else ["paddlepaddle>=3.3.1,<3.4"]),
        "cloudpickle>=3",
        "faiss-cpu>=1.9",
        "filelock>=3.12",
        "huggingface_hub>=0.24",
        "Jinja2>=3.1",
        "joblib>=1.3",
        "numpy>=1.26",
        "opencv-python-headless>=4.8",
        "Pillow>=11.3",
        "pillow-heif>=1.8",  # earlier ones, and pi-heif, bundle a libheif with known overflows
        "psutil>=5.9",
        "pydantic>=2.12",
        "PyYAML>=6",
        "safetensors>=0.6",
        "scikit-learn>=1.5",
        "scipy>=1.11",
        "setuptools>=70.1",  # Paddle imports it, but declares it only from Python 3.12 on
        "tensorboardX>=2.6",
        "threadpoolctl>=3",
        "tokenizers>=0.20,<1",
        "tqdm>=4.66",
        "xxhash>=3",
    ],
    extras_require={
        # Without paddle2onnx, which has no later wheels, ONNX exports run but cannot be written.
        "onnx": [
            'paddle2onnx>=2.1,<2.2; python_version < "3.13"',
            'onnx-ir>=0.1.7; python_version < "3.13"',  # for ONNX Runtime's quantiser
            "onnxruntime>=1.23",
        ],
        "serve": [
            "fastapi>=0.115",
            "uvicorn>=0.30",
            "python-multipart>=0.0.18",
            "prometheus-client>=0.20",
        ],
        "postgres": ["psycopg[binary]>=3.2", "psycopg-pool>=3.2"],
        "wandb": ["wandb>=0.19"],
        "test": [
            "pytest>=8",
            "pytest-xdist>=3",
            "hypothesis>=6",
            "httpx>=0.27",
            "httptools>=0.6",
            "playwright>=1.62,<1.63",  # later ones cannot drive Debian's Firefox ESR
            "pycocotools>=2.0.7",
            "wandb>=0.19",
        ],
        "lint": [
            "ruff",
            "mypy",
            "import-linter>=2.3",
            "types-psutil",
            "types-PyYAML",
            "types-tqdm",
        ],
    },
    entry_points={"console_scripts": ["metric-learning = metric_learning.cli.main:main"]},
)
