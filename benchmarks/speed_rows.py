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
    "resnet18": Row("ResNet18", 112, 64, 2, 8, 2),
    "resnet18-frozen-bn": Row("ResNet18", 112, 64, 2, 8, 2, freeze_bn=True),
    "resnet50": Row("ResNet50", 224, 32, 1, 2, 2),
    "conv4": Row("Conv4", 28, 128, 10, 80, 1.5, "multi_similarity", 2e-3, 128, glyphs=True),
    "embed": Row("ResNet18", 224, 32, 2, 16, 1.25, loss=None),
    "dinov2": Row("DINOv2-small", 154, 64, 1, 4, 2.5, "multi_similarity", 3e-5, tuned_blocks=4),
    "siglip2": Row("SigLIP2-base", 224, 32, 1, 2, 2.5, "multi_similarity", 3e-5, tuned_blocks=2),
}
RUNTIME_ROWS = {"dinov2-runtimes": "DINOv2-small", "siglip2-runtimes": "SigLIP2-base"}
