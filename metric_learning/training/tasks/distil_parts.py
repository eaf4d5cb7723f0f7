"""`--teacher`: a student's feed, and what its run says."""

import json
import time
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import tee
from statistics import median

import numpy as np

from metric_learning.atomic import replace_file
from metric_learning.checkpoint.format import read_checkpoint
from metric_learning.checkpoint.model import Model, model_in
from metric_learning.config.training import Config
from metric_learning.graph.encoder import Encoder
from metric_learning.inference.batches import embeddings_of
from metric_learning.inference.embedder import Embedder
from metric_learning.messages import counted
from metric_learning.metrics.scores import aligned, score
from metric_learning.readers.dataset import Retrieval
from metric_learning.readers.loader import Batch
from metric_learning.readers.samplers import ShuffledSampler
from metric_learning.training.data.reading import BatchReader, Sampler
from metric_learning.training.observers.opening import Opening
from metric_learning.training.observers.summary import Summary
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import Phase
from metric_learning.training.result import result_of
from metric_learning.training.tasks.choices import runtime_options
from metric_learning.training.tasks.distil import Distil
from metric_learning.training.testing.tester import Tester

COMPARISON = "teacher.json"
TIMED_TURNS = 15


def _teacher(plan: Plan) -> Model:
    assert isinstance(plan.task, Distil)
    return plan.task.teacher


class TaughtReader(BatchReader):
    """The teacher sees each view too, at its own size, and its vectors are the labels."""

    def sampler(self, config: Config) -> Sampler:
        return ShuffledSampler(self.classes, config.train_batch_size, config.seed)

    def augmented(
        self,
        phase: Phase,
        sampler: Sampler,
        numbers: Iterable[int],
        seed: int,
        rank: int = 0,
        ranks: int = 1,
    ) -> Generator[Batch, None, None]:
        fit = _teacher(self._plan).fit
        larger = phase.config.model_copy(update={"image_shape": fit.shape, "resize_mode": fit.mode})
        # The same seed gives both the same crops and changes.
        own_numbers, teachers_numbers = tee(numbers)
        own = super().augmented(phase, sampler, own_numbers, seed, rank, ranks)
        teachers = super().augmented(
            replace(phase, config=larger), sampler, teachers_numbers, seed, rank, ranks
        )
        with closing(own), closing(teachers):
            for batch, shown in zip(own, teachers, strict=True):
                vectors = self._encoder.run(shown.images)["embeddings"]
                whole = np.zeros((ranks, *vectors.shape), np.float32)
                whole[rank] = vectors
                whole = self._ranks.sum(whole) if ranks > 1 else whole
                yield batch._replace(labels=np.concatenate(whole))

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder.of(_teacher(self._plan), self._executor.with_new_scope())


class StudentTester(Tester):
    has_validation_loss = False


class StudentOpening(Opening):
    _loss_option = "teacher"

    def _describe_data(self) -> None:
        plan, say = self._plan, self._console.say
        super()._describe_data()
        assert plan.dataset.train
        train = plan.dataset.train
        if unlabelled := len(train) - sum(train.class_sizes.values()):
            say(f"unlabelled: the student also learns from {counted(unlabelled, 'such image')}")
        _, height, width = _teacher(plan).fit.shape
        say(f"teacher: {_teacher(plan).description}, {width} x {height} pixels")

    def _losses(self) -> str:
        return "the cosine to the teacher's vectors"


class StudentSummary(Summary):
    def _comparison(self) -> None:
        plan, checkpoint = self._plan, result_of(self._plan.progress, self._folder).checkpoint
        if checkpoint is None:
            return
        models = {"teacher": _teacher(plan), "student": model_in(read_checkpoint(checkpoint))}
        both = [Embedder(model, runtime_options(plan.config)) for model in models.values()]
        rows = {
            name: {"milliseconds": 1000 * seconds}
            for name, seconds in zip(models, seconds_a_photo(both), strict=True)
        }
        if part := self._reported:
            self._say("Scoring the teacher on the same images.")
            rows["teacher"]["recall@1"] = _recall(both[0], part.images)
            rows["student"]["recall@1"] = part.scores.recall[1]
        replace_file(self._folder / COMPARISON, json.dumps(rows, indent=1).encode())
        table = [["", "recall@1", "ms a photo", "of the teacher's time"]]
        for name, row in rows.items():
            recall = f"{row['recall@1']:.4f}" if "recall@1" in row else "-"
            share = row["milliseconds"] / rows["teacher"]["milliseconds"]
            table.append([name, recall, f"{row['milliseconds']:.1f}", f"{share:.2f}"])
        self._say(aligned(table))


def seconds_a_photo(embedders: list[Embedder]) -> list[float]:
    """From ready pixels. The models take turns, so that a busy moment slows them all."""

    def timed(embedder: Embedder) -> float:
        channels, height, width = embedder.model.fit.shape
        pixels = np.random.default_rng(0).integers(
            256, size=(1, height, width, channels), dtype="B"
        )
        run, start = embedder.runtime.run, time.perf_counter()
        run(pixels)
        return time.perf_counter() - start

    turns = [list(map(timed, embedders)) for _ in range(1 + TIMED_TURNS)]
    return [median(each) for each in zip(*turns[1:], strict=True)]


def _recall(embedder: Embedder, part: Retrieval) -> float:
    query, gallery = (
        side and embeddings_of(side, embedder.embed(side)) for side in (part.query, part.gallery)
    )
    assert query
    return score(query, gallery or None).recall[1]
