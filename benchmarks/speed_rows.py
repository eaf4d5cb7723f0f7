"""The work that speed.py times. Both sides read it from here."""

from dataclasses import dataclass

CLASS_SAMPLES = 4


@dataclass(frozen=True)
class Row:
    model: str
    side: int
    batch: int
    warm_up: int  # steps that are not timed
    steps: int
    target: float  # times the peer's speed
    loss: str | None = "arcmargin"  # None: embed, and do not train
    lr: float = 1e-4
    embedding_size: int = 0
    freeze_bn: bool = False
    tuned_blocks: int | None = None
    glyphs: bool = False


ROWS = {
    "resnet18": Row("ResNet18", 112, 64, 2, 8, 1.25),
    "resnet18-frozen-bn": Row("ResNet18", 112, 64, 2, 8, 1.25, freeze_bn=True),
    "resnet50": Row("ResNet50", 224, 32, 2, 3, 1.1),
    "conv4": Row("Conv4", 28, 128, 10, 80, 1.5, "multi_similarity", 2e-3, 128, glyphs=True),
    "embed": Row("ResNet18", 224, 32, 2, 16, 1.25, loss=None),
    "dinov2": Row("DINOv2-small", 112, 64, 2, 6, 1.25, "multi_similarity", 3e-5, tuned_blocks=2),
    "dinov2-154": Row("DINOv2-small", 154, 64, 1, 4, 1.8, "multi_similarity", 3e-5, tuned_blocks=4),
}


@dataclass(frozen=True)
class RuntimeRow:
    model: str
    side: int
    batch: int


RUNTIME_ROWS = {
    "small-batch": RuntimeRow("DINOv2-small", 168, 32),
    "small-one": RuntimeRow("DINOv2-small", 168, 1),
    "base-batch": RuntimeRow("DINOv2-base", 224, 8),
    "siglip2-batch": RuntimeRow("SigLIP2-base", 224, 8),
}
