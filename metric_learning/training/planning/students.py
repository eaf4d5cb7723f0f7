"""`--teacher`: which cheaper network learns from it, and with which weights that network starts."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.checkpoint.model import (
    Model,
    checkpoint_at,
    inference_weights,
    model_in,
    pretrained_weights,
)
from metric_learning.config.model import Architecture
from metric_learning.config.training import NETWORK, Config
from metric_learning.errors import InputError
from metric_learning.inference.batches import fill_rows
from metric_learning.messages import messages_shown
from metric_learning.metrics.embeddings import unit_length
from metric_learning.metrics.neighbours import nearest
from metric_learning.models.names import first_blocks
from metric_learning.models.table import MODELS, Shape
from metric_learning.readers.images import Images
from metric_learning.readers.loader import test_batches
from metric_learning.readers.samplers import sample_with_positives
from metric_learning.training.planning.candidates import frame
from metric_learning.training.planning.choosing import SOURCE, embedder_for
from metric_learning.training.planning.layers import Layer, fold

log = logging.getLogger(__name__)
COST_SHARES = (0.39, 0.22)
"""Of the teacher's arithmetic. The first is meant to take 0.4 of its time."""
SIZE_OPTIONS = {"image_shape", "blocks", "kept_tokens"}
KEPT_TOKENS, SHARE_OF_BLOCKS = 0.7, 0.75
TRIED_IMAGES, FITTED_IMAGES, NEIGHBOURS = 160, 1000, 5
VIEWS, MOST_VIEWS_AN_IMAGE, PASSES_A_VIEW = 3000, 8, 2
FAR_AGREEMENT, FAR_EFFORT = 0.65, {"tuned_stages": 9, "lr": 1e-4}
"""A student that starts with less agreement has much to learn, and changes more of itself."""
_RIDGE = 0.05  # of the features' mean variance
_LEAST_SIDE = 16
_PROJECTION = "neck.projection.weight", "neck.projection.bias"


def teacher_at(place: str) -> Model:
    if (checkpoint := checkpoint_at(place)) is None:
        raise InputError(
            f"--teacher: {place} is no checkpoint. Give a run's folder, or one of its iterations."
        )
    teacher = model_in(checkpoint)
    if teacher.task != "embed" or teacher.name == "Custom":
        kind = "a finder" if teacher.task == "find" else "of a backbone of your own"
        raise InputError(f"--teacher: {place} is {kind}. Give an embedding of a built-in --model.")
    return replace(teacher, source=str(checkpoint.folder.absolute()))


@dataclass(frozen=True)
class Student:
    architecture: Architecture
    weights_from: str

    def __str__(self) -> str:
        own, (_, height, width) = self.architecture, self.architecture.image_shape
        parts = [f"{own.model} from {self.weights_from}", f"{width} x {height} pixels"]
        parts += [f"{own.blocks} blocks"] * bool(own.blocks)
        return ", ".join(parts + [f"--kept_tokens {own.kept_tokens:g}"] * (own.kept_tokens < 1))


@dataclass(frozen=True)
class StudentTrial:
    student: Student
    share: float
    """Of the teacher's arithmetic."""
    agreement: np.ndarray
    """For each image, the share of its nearest neighbours under the teacher that it keeps."""

    def clearly_beats(self, other: "StudentTrial") -> bool:
        gains = self.agreement - other.agreement
        return gains.mean() > gains.std() / math.sqrt(len(gains))


@dataclass(frozen=True)
class StudentChoice:
    options: Layer
    chosen: Student
    trials: list[StudentTrial]

    def as_dict(self) -> dict[str, Any]:
        scored = [
            {"student": str(x.student), "cost": x.share, "agreement": float(x.agreement.mean())}
            for x in self.trials
        ]
        return {"chosen": str(self.chosen), "candidates": scored}

    def summary(self) -> str:
        why = f", the choice among {len(self.trials)} students (choice.json)"
        return f"chosen: {self.chosen}{why * bool(self.trials)}"

    def table(self) -> str:
        return "\n".join(
            f"  untuned agreement {x.agreement.mean():.3f}, cost {x.share:.2f}  {x.student}"
            for x in self.trials
        )


def models_for(teacher: Model, given: Layer) -> list[str]:
    """The backbones that its student may come to have."""
    if "model" in given or "pretrained_model" in given:
        return [given.get("model", teacher.name)]
    return [teacher.name, *filter(None, [MODELS[teacher.name].smaller])]


def choose_student(teacher: Model, given: Layer, config: Config, images: Images) -> StudentChoice:
    """The one whose neighbours agree best with the teacher's; a cheaper one if it is no worse."""
    starts = list(_starts(teacher, given, config))
    teaching = embedder_for(teacher, config)
    effort = _effort_for(len(images), config)

    def choice(student: Student, trials: list[StudentTrial], is_far: bool = False) -> StudentChoice:
        options = _options_of(student, teacher, given, teaching.width)
        more_effort = Layer(SOURCE, FAR_EFFORT if is_far else {})
        return StudentChoice(fold(effort, more_effort, options), student, trials)

    as_given = choice(starts[0], [])  # which also refuses before the long work
    if given.keys() & SIZE_OPTIONS:
        return as_given
    ways = [way for start in starts for way in _ways_to_save(start, teacher)]
    budget, lower_budget = (share * teacher.architecture.cost for share in COST_SHARES)
    sample = _sample(images, TRIED_IMAGES, config.seed)
    if len(sample) <= 2 * NEIGHBOURS:
        return choice(within_budget(budget, ways[0]), [])
    wanted = nearest(teaching.embed(sample), k=NEIGHBOURS).indices
    trials: list[StudentTrial] = []

    def tried(student: Student) -> StudentTrial:
        log.info("Trying %s, on %d training images.", student, len(sample))
        with messages_shown(logging.ERROR):
            vectors = embedder_for(_untuned(student, teacher), config).embed(sample)
        found = nearest(vectors, k=NEIGHBOURS).indices
        agreement = (found[:, :, None] == wanted[:, None]).any(axis=2).mean(axis=1)
        share = student.architecture.cost / teacher.architecture.cost
        trials.append(StudentTrial(student, share, agreement))
        return trials[-1]

    for way in ways:
        try:
            tried(within_budget(budget, way))
        except InputError as error:  # offline, without a smaller backbone's weights
            if not trials:
                raise
            log.warning("A student is left out: %s", error)
    best = max(trials, key=lambda trial: trial.agreement.mean())
    cheaper = within_budget(lower_budget, best.student)
    if cheaper != best.student and not best.clearly_beats(tried(cheaper)):
        best = trials[-1]
    return choice(best.student, trials, is_far=best.agreement.mean() < FAR_AGREEMENT)


def _effort_for(images: int, config: Config) -> Layer:
    """A few images get several views each. Every view costs a pass through the teacher."""
    views = min(max(round(VIEWS / images), 1), MOST_VIEWS_AN_IMAGE)
    length = {"epochs": PASSES_A_VIEW * views, "iter_num_range": config.iter_num_range}
    return Layer("the data", {"cached_views": views, **length})


def with_fitted_neck(weights: Tensors, teacher: Model, config: Config, images: Images) -> Tensors:
    """A student that cannot keep the teacher's neck gets one that is fitted to the teacher."""
    architecture = Architecture.of(dict(config), weights)
    if not weights or _keeps_neck(Student(architecture, str(config.pretrained_model)), teacher):
        return weights
    backbone = {name: x for name, x in weights.items() if name.startswith("backbone.")}
    bare = architecture.model_copy(update={"embedding_size": 0, "bn_neck": False})
    sample = _sample(images, FITTED_IMAGES, config.seed)
    log.info("Fitting the student's last layer to the teacher, on %d images.", len(sample))
    with messages_shown(logging.ERROR):
        source = str(config.pretrained_model)
        features = _features(Model(bare, backbone, source, is_pretrained=True), config, sample)
    layer = ridge_layer(features, unit_length(_features(teacher, config, sample)))
    return backbone | dict(zip(_PROJECTION, layer, strict=True))


def ridge_layer(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A weight and a bias. Their outputs are as long as the features, which suits one rate."""
    targets = targets * np.linalg.norm(features, axis=1).mean()
    mean = features.mean(axis=0, dtype=np.float64)
    centred = features - mean
    scatter = centred.T @ centred
    penalty = _RIDGE * np.trace(scatter) / len(scatter) + 1e-12
    weight = np.linalg.solve(scatter + penalty * np.eye(len(scatter)), centred.T @ targets)
    return weight.astype(np.float32), (targets.mean(axis=0) - mean @ weight).astype(np.float32)


def _starts(teacher: Model, given: Layer, config: Config) -> Iterator[Student]:
    """Each backbone with its weights, at the teacher's size unless the user has set one."""
    asked = {name: getattr(config, name) for name in given.keys() & Architecture.model_fields}
    for model in models_for(teacher, given):
        if model == teacher.name:
            architecture, usual = teacher.architecture, teacher.source
        else:
            _, height, width = teacher.architecture.image_shape
            shape = frame(model, math.sqrt(height * width), width / height)
            architecture = Architecture(
                model=model, image_shape=shape, resize_mode=teacher.fit.mode
            )
            usual = MODELS[model].pretrained or "none"
        source = str(config.pretrained_model) if "pretrained_model" in given else usual
        yield Student(architecture.model_copy(update=asked), source)


def _ways_to_save(student: Student, teacher: Model) -> Iterator[Student]:
    """Fewer pixels alone, or with fewer tokens or blocks, which leaves room for more pixels."""
    yield student
    own, entry = student.architecture, MODELS[student.architecture.model]
    if own.model != teacher.name or not entry.variant:
        return
    changes: dict[str, Any] = {
        "kept_tokens": round(max(0.1, KEPT_TOKENS * own.kept_tokens), 2),
        "blocks": math.ceil(SHARE_OF_BLOCKS * (own.blocks or entry.variant.depth)),
    }
    for name in sorted(changes.keys() & {*entry.options}):
        yield replace(student, architecture=own.model_copy(update={name: changes[name]}))


def within_budget(budget: float, student: Student) -> Student:
    """With the most pixels, in about the same proportions, that cost no more than this."""
    own = student.architecture
    channels, height, width = own.image_shape
    step = MODELS[own.model].side_multiple
    least = min(math.ceil(_LEAST_SIDE / step), height // step, width // step)
    rows, columns = height // step, width // step

    def shape() -> Shape:
        return channels, rows * step, columns * step

    while own.at(shape()).cost > budget and max(rows, columns) > least:
        if columns == least or (rows > least and rows * width >= columns * height):
            rows -= 1
        else:
            columns -= 1
    return replace(student, architecture=own.at(shape()))


def _keeps_neck(student: Student, teacher: Model) -> bool:
    """Whether it gives about the teacher's vectors as it is. Conv4's depend on the image's size."""
    own, theirs = student.architecture, teacher.architecture
    names = {*NETWORK, *["image_shape"] * (own.model == "Conv4")} - {"kept_tokens"}
    is_same = all(getattr(own, name) == getattr(theirs, name) for name in names)
    return is_same and student.weights_from == teacher.source


def _options_of(student: Student, teacher: Model, given: Layer, width: int) -> Layer:
    names = *NETWORK, "image_shape", "resize_mode"
    options = {name: getattr(student.architecture, name) for name in names}
    if not _keeps_neck(student, teacher):
        options |= {"embedding_size": width, "bn_neck": False}
    for name in given.keys() & {"embedding_size", "bn_neck"}:
        if given[name] != options[name]:
            raise InputError(f"--{name}: a student's follows from its teacher. Leave it out.")
    return Layer(SOURCE, options | {"pretrained_model": student.weights_from})


def _untuned(student: Student, teacher: Model) -> Model:
    source, own = student.weights_from, student.architecture
    if _keeps_neck(student, teacher):
        return Model(own, teacher.weights, source)
    parent = teacher.checkpoint if source == teacher.source else checkpoint_at(source)
    weights = inference_weights(parent) if parent else pretrained_weights(source)
    weights = {name: x for name, x in weights.items() if name.startswith("backbone.")}
    bare = Architecture.of(dict(own) | {"embedding_size": 0, "bn_neck": False}, weights)
    return Model(bare, first_blocks(weights, own.blocks), source, is_pretrained=True)


def _sample(images: Images, count: int, seed: int) -> Images:
    """Some of each class where there are classes, so that an image has near neighbours."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(images))[:count]
    if images.labels is not None:
        grouped = sample_with_positives(images.labels, count, rng)
        rows = grouped if 2 * len(grouped) >= len(rows) else rows
    return images.take(np.sort(rows))


def _features(model: Model, config: Config, images: Images) -> np.ndarray:
    runtime = embedder_for(model, config).runtime
    features = np.empty((len(images), runtime.width), np.float32)
    batches = test_batches(images, model.fit, config.test_batch_size, workers=1)
    fill_rows({"features": features}, runtime.run, batches)
    return features
