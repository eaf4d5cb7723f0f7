"""The peer's side of speed.py: PyTorch and pytorch-metric-learning, tuned as a skilled user would.

    speed_peer.py ROW LIST PRECISION STEPS    prints `step N` after each, then the FLOP an image
    speed_peer.py peak PRECISION              prints the FLOP a second of large matrix products

It is channels-last, with ReLU and residual in place, fused AdamW and a reader process.
"""

import math
import random
import sys
import timeit
from pathlib import Path

import cv2
import numpy as np
import torch
from pytorch_metric_learning import losses, miners, samplers
from speed_rows import CLASS_SAMPLES, ROWS
from torch import nn
from torch.utils.data import DataLoader, Dataset

MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1) * 255
DEVIATION = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1) * 255


class Pictures(Dataset):
    def __init__(self, listing, row):
        pairs = [line.rsplit(maxsplit=1) for line in listing.read_text().splitlines()]
        self.files = [str(listing.parent / name) for name, _ in pairs]
        self.classes = np.unique([label for _, label in pairs], return_inverse=True)[1]
        self.row = row

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        view = centre if self.row.loss is None else jittered if self.row.glyphs else cropped
        picture = view(cv2.imread(self.files[index], cv2.IMREAD_COLOR_RGB))
        small = cv2.resize(picture, (self.row.side,) * 2, interpolation=cv2.INTER_AREA)
        return torch.from_numpy(small), self.classes[index]


def centre(picture):
    side = min(picture.shape[:2])
    top, left = ((length - side) // 2 for length in picture.shape[:2])
    return picture[top : top + side, left : left + side]


def cropped(picture):
    height, width = picture.shape[:2]
    side = math.sqrt(random.uniform(0.25, 1) * height * width)
    stretch = (4 / 3) ** random.uniform(-0.5, 0.5)
    rows, columns = min(height, int(side / stretch)), min(width, int(side * stretch))
    top, left = random.randint(0, height - rows), random.randint(0, width - columns)
    part = picture[top : top + rows, left : left + columns]
    return cv2.flip(part, 1) if random.random() < 0.5 else part


def jittered(picture):
    size = picture.shape[1::-1]
    turn, zoom = random.uniform(-10, 10), random.uniform(0.85, 1.15)
    matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), turn, zoom)
    matrix[:, 2] += [random.uniform(-0.07, 0.07) * length for length in size]
    return cv2.warpAffine(picture, matrix, size, borderValue=(255,) * 3)


def unit(inputs, outputs, size, stride=1, relu=True):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs), *([nn.ReLU(inplace=True)] if relu else [])]


class Residual(nn.Module):
    def __init__(self, inputs, width, stride, bottleneck):
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            body = unit(inputs, width, 1) + unit(width, width, 3, stride)
        else:
            body = unit(inputs, width, 3, stride)
        self.body = nn.Sequential(*body, *unit(width, self.outputs, 3 - 2 * bottleneck, relu=False))
        projection = unit(inputs, self.outputs, 1, stride, relu=False)
        self.shortcut = nn.Sequential(*(projection if inputs != self.outputs else []))

    def forward(self, x):
        return self.body(x).add_(self.shortcut(x)).relu_()


def resnet(depths, bottleneck):
    layers, channels = [*unit(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
    for level, depth in enumerate(depths):
        for stride in [2 if level else 1] + [1] * (depth - 1):
            layers.append(Residual(channels, 64 << level, stride, bottleneck))
            channels = layers[-1].outputs
    return [*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()], channels


class Transformer(nn.Module):
    def __init__(self, row):
        import transformers

        super().__init__()
        if row.model == "DINOv2-small":
            small = transformers.Dinov2Config(
                hidden_size=384, num_attention_heads=6, image_size=518
            )
            self.model = transformers.Dinov2Model(small)
            blocks = self.model.encoder.layer
        else:
            self.model = transformers.SiglipVisionModel(transformers.SiglipVisionConfig())
            blocks = self.model.encoder.layers
        for frozen in (self.model.embeddings, blocks[: -row.tuned_blocks]):
            frozen.requires_grad_(False)

    def forward(self, x):
        return self.model(x).pooler_output


def network(row):
    if row.model == "Conv4":
        pool = nn.MaxPool2d(2, ceil_mode=True)
        blocks = [layer for inputs in (3, 64, 64, 64) for layer in (*unit(inputs, 64, 3), pool)]
        layers, width = [*blocks, nn.Flatten()], 64 * math.ceil(row.side / 16) ** 2
    elif row.tuned_blocks:
        layers = [Transformer(row)]
        width = layers[0].model.config.hidden_size
    else:
        layers, width = resnet(*{"18": ([2] * 4, False), "50": ([3, 4, 6, 3], True)}[row.model[6:]])
    if row.embedding_size:
        layers.append(nn.Linear(width, row.embedding_size))
    net = nn.Sequential(*layers).to(memory_format=torch.channels_last)
    return net.train(row.loss is not None and not row.freeze_bn), row.embedding_size or width


def forward(net, images, precision):
    x = (images.permute(0, 3, 1, 2) - MEAN).div_(DEVIATION)
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
        return net(x.contiguous(memory_format=torch.channels_last)).float()


def train(row, net, width, pictures, precision, steps):
    if row.loss == "arcmargin":
        loss, mine = losses.ArcFaceLoss(pictures.classes.max() + 1, width), lambda *_: None
    else:
        loss, mine = losses.MultiSimilarityLoss(), miners.MultiSimilarityMiner()
    optimizer = torch.optim.AdamW([*net.parameters(), *loss.parameters()], row.lr, fused=True)
    order = samplers.MPerClassSampler(pictures.classes, CLASS_SAMPLES, row.batch, row.batch * steps)
    for images, labels in DataLoader(pictures, row.batch, sampler=order, num_workers=1):
        optimizer.zero_grad()
        vectors = forward(net, images, precision)
        loss(vectors, labels, mine(vectors, labels)).backward()
        optimizer.step()
        yield


@torch.inference_mode()
def embed(row, net, width, pictures, precision, steps):
    order = [index % len(pictures) for index in range(row.batch * steps)]
    for images, _ in DataLoader(pictures, row.batch, sampler=order, num_workers=1):
        yield nn.functional.normalize(forward(net, images, precision))


def flop_per_image(row, net):
    """As plain convolutions and matrix products would take."""
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        vectors = net(torch.randn(2, 3, row.side, row.side))
        if row.loss:
            vectors.sum().backward()
    return counter.get_total_flops() / 2


def peak(precision, side=2048):
    matrix = torch.randn(side, side)
    # NumPy's BLAS beats PyTorch's on some CPUs.
    kinds = [matrix.bfloat16()] if precision == "bf16" else [matrix, matrix.numpy()]
    times = [min(timeit.repeat(lambda m=each: m @ m, number=1, repeat=8)) for each in kinds]
    return 2 * side**3 / min(times)


def main(name, listing, precision, steps):
    cv2.setNumThreads(0)
    row = ROWS[name]
    net, width = network(row)
    work = (train if row.loss else embed)(
        row, net, width, Pictures(Path(listing), row), precision, int(steps)
    )
    for step, _ in enumerate(work, 1):
        print(f"step {step}", flush=True)
    print(flop_per_image(row, net))


if __name__ == "__main__":
    if sys.argv[1] == "peak":
        print(peak(sys.argv[2]))
    else:
        main(*sys.argv[1:])
