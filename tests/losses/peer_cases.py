"""Makes peer_values.json. Run it with PyTorch and pytorch-metric-learning installed:

python -m tests.losses.peer_cases
"""

import json
from pathlib import Path

import numpy as np

VALUES = Path(__file__).with_name("peer_values.json")
BATCH, WIDTH, CLASSES = 24, 8, 7
CASES = [
    {"name": "arcmargin", "arc_scale": 30, "arc_margin": 0.3},
    {"name": "normalized_softmax"},
    {"name": "cosface"},
    {"name": "subcenter_arcface"},
    {"name": "proxy_anchor"},
    *(
        {"name": name, "miner": miner}
        for name in ("triplet", "multi_similarity", "circle", "supcon")
        for miner in ("none", "hard", "semihard", "multi_similarity")
    ),
    *({"name": "contrastive", "miner": miner} for miner in ("none", "hard", "multi_similarity")),
    *(
        {"name": name, "miner": "none", "memory_size": 2 * BATCH}
        for name in ("triplet", "contrastive", "multi_similarity", "circle", "supcon")
    ),
    {"name": "multi_similarity", "miner": "multi_similarity", "memory_size": 2 * BATCH},
]


def batches():
    """Four batches of uneven, overlapping classes. The last class never occurs."""
    rng = np.random.RandomState(0)  # unlike default_rng, its stream is fixed for ever
    means = rng.normal(size=(CLASSES, WIDTH))
    for _ in range(4):
        labels = rng.randint(CLASSES - 1, size=BATCH)
        yield means[labels] + 0.7 * rng.normal(size=(BATCH, WIDTH)), labels


def seeded(shape):
    return np.random.RandomState(1).normal(size=shape)


def sketch(gradient):
    """Three random projections, which stand for the whole gradient."""
    return (seeded((3, gradient.size)) @ gradient.ravel()).tolist()


def peer_results(name, miner="none", memory_size=0, arc_scale=64, arc_margin=0.5):
    import torch
    from pytorch_metric_learning import distances, losses, miners

    cosine, degrees = distances.CosineSimilarity(), np.degrees(arc_margin)
    loss = {
        "arcmargin": lambda: losses.ArcFaceLoss(CLASSES, WIDTH, degrees, arc_scale),
        "normalized_softmax": lambda: losses.NormalizedSoftmaxLoss(CLASSES, WIDTH),
        "cosface": lambda: losses.CosFaceLoss(CLASSES, WIDTH),
        "subcenter_arcface": lambda: losses.SubCenterArcFaceLoss(
            num_classes=CLASSES, embedding_size=WIDTH, margin=degrees
        ),
        "proxy_anchor": lambda: losses.ProxyAnchorLoss(CLASSES, WIDTH),
        "triplet": lambda: losses.TripletMarginLoss(0.1, distance=distances.LpDistance(power=2)),
        "contrastive": losses.ContrastiveLoss,
        "multi_similarity": losses.MultiSimilarityLoss,
        "circle": losses.CircleLoss,
        "supcon": losses.SupConLoss,
    }[name]()
    mine = {
        "none": None,
        "hard": miners.BatchHardMiner(),
        "semihard": miners.TripletMarginMiner(0.1, "semihard", distance=cosine),
        "multi_similarity": miners.MultiSimilarityMiner(),
    }[miner]
    for parameter in loss.parameters():
        centres = torch.tensor(seeded((parameter.numel() // WIDTH, WIDTH)))
        parameter.data = centres if name == "proxy_anchor" else centres.T
    # The peer's memory counts the current batch, and lets no gradient through its copy of it.
    if memory_size:
        loss, mine = losses.CrossBatchMemory(loss, WIDTH, memory_size + BATCH, mine), None
    for embeddings, labels in batches():
        x, y = torch.tensor(embeddings, requires_grad=True), torch.tensor(labels)
        value = loss(x, y, mine(x, y) if mine else None)
        value.backward()
        yield [value.item()] + ([] if memory_size else sketch(x.grad.numpy()))


if __name__ == "__main__":
    rows = [[case, np.round(list(peer_results(**case)), 6).tolist()] for case in CASES]
    VALUES.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")
