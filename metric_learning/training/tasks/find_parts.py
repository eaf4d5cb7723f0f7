"""`--task find`: a finder's feed, its test, and what its run says."""

from collections.abc import Generator, Iterable
from contextlib import closing

import numpy as np

from metric_learning.checkpoint.format import METRICS, Tensors, Tested
from metric_learning.checkpoint.model import USUAL_BOX_THRESHOLD, Model, finding_files
from metric_learning.config.training import Config
from metric_learning.evaluation.finders import BoxScores, write_finder_report
from metric_learning.graph.encoder import Encoder
from metric_learning.inference.batches import OnBatch
from metric_learning.inference.tiles import MOST_THINGS, find_things
from metric_learning.metrics.boxes import Found
from metric_learning.models.finder import CELLS_A_SIDE
from metric_learning.models.table import MODELS
from metric_learning.readers.dataset import Dataset
from metric_learning.readers.loader import Batch
from metric_learning.readers.photos import BoxedPhotos
from metric_learning.readers.samplers import ShuffledSampler
from metric_learning.readers.scenes import SceneAugment, scene_batches
from metric_learning.training.data.reading import BatchReader, Sampler
from metric_learning.training.observers.console import LogLines
from metric_learning.training.observers.events import Test
from metric_learning.training.observers.files import Report
from metric_learning.training.observers.opening import Opening
from metric_learning.training.observers.summary import Summary, command_line
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import Phase
from metric_learning.training.result import result_of
from metric_learning.training.tasks.find import Find
from metric_learning.training.testing.tester import AnyTester


def _boxed(plan: Plan) -> dict[str, BoxedPhotos]:
    assert isinstance(plan.task, Find)
    return plan.task.boxed


class SceneReader(BatchReader):
    def sampler(self, config: Config) -> Sampler:
        rows = np.arange(len(self._plan.images))
        return ShuffledSampler(rows, config.train_batch_size, config.seed)

    def augmented(
        self,
        phase: Phase,
        sampler: Sampler,
        numbers: Iterable[int],
        seed: int,
        rank: int = 0,
        ranks: int = 1,
    ) -> Generator[Batch, None, None]:
        """Each rank makes the whole batch, since the loss needs every view's targets."""
        config, scenes = phase.config, _boxed(self._plan)["train"]
        shape, own = config.image_shape, config.train_batch_size // ranks
        augment = SceneAugment(shape, config.crop_scale, config.flip, config.color_jitter)
        rows, columns = MODELS[config.model].finder_grid(shape)
        cells = CELLS_A_SIDE * rows, CELLS_A_SIDE * columns
        whole = scene_batches(scenes, sampler, augment, cells, seed, numbers, self._workers)
        with closing(whole):
            for batch in whole:
                yield (
                    batch._replace(images=batch.images[rank * own :][:own]) if ranks > 1 else batch
                )


class FinderTester(AnyTester):
    """Finds things just as a `Finder` does. The ranks share the photos."""

    def __post_init__(self) -> None:
        plan = self._plan
        count, size = plan.config.max_test_count, plan.config.test_batch_size
        self.parts = {
            name: part.take(
                np.arange(0, len(part), -(-len(part) // (count * size)) if count else 1)
            )
            for name in ("validation", "test")
            if (part := _boxed(plan).get(name))
        }

    def test(self, overlay: Tensors, spread: float, on_batch: OnBatch) -> Test:
        self._trainer.share_statistics()
        weights = self._trainer.read("weights") | self._trainer.read("averaged")
        model = Model(self._plan.architecture, weights, "the run")
        encoder, scores = Encoder.of(model, self._executor.with_new_scope()), {}
        threshold = USUAL_BOX_THRESHOLD
        for name, part in self.parts.items():
            # The validation part comes first, if there is one, and it alone may choose.
            given = None if name == "validation" else threshold
            scores[name] = BoxScores.of(part, self._found(encoder, part), given)
            threshold = scores[name].threshold
        figures = [each.values["ap50"] for each in scores.values()]
        iteration = self._plan.progress.iteration
        tested = Tested(iteration=iteration, recall=figures[0], test_recall=figures[-1])
        images = Dataset("", [*self.parts.values()][-1].photos).fingerprint()
        return Test(tested, {}, scores, files=finding_files(threshold), images=images)

    def _found(self, encoder: Encoder, part: BoxedPhotos) -> list[Found]:
        table = np.zeros((len(part), MOST_THINGS, 5), np.float32)
        own = (row for row in self._ranks.share(len(part)).tolist())
        for row in self._interrupts.watching(own, self._ranks):
            found = find_things(encoder.run, self._plan.config.image_shape, part.photos, row)
            table[row, : len(found)] = np.column_stack([found.boxes, found.scores])[:MOST_THINGS]
        kept = [rows[rows[:, 4] > 0] for rows in self._ranks.sum(table)]
        return [Found(rows[:, :4].astype(int), rows[:, 4]) for rows in kept]


class FinderOpening(Opening):
    def _describe_data(self) -> None:
        parts, say = _boxed(self._plan), self._console.say
        roles = [role for role in ("train", "validation", "test") if role in parts]
        say(f"data: {'; '.join(f'{role} {parts[role].describe()}' for role in roles)}")
        if parts["train"].is_pasted:
            say(
                "note: The run trains on scenes that it pastes together from the data's pictures. "
                "Real photos with boxes make a much better finder."
            )

    def _losses(self) -> str:
        return "boxes and their scores"

    def _held_out(self) -> dict[str, list[str]]:
        parts = _boxed(self._plan).items()
        return {f"{role}_photos": part.photos.paths for role, part in parts if role != "train"}


class FinderLogLines(LogLines):
    def on_test(self, test: Test) -> None:
        parts, iteration = test.found, test.tested.iteration
        reported = [*parts.values()][-1]
        self._line(
            f"test_img_num {len(reported.photos)}",
            f"trainbatch {iteration}",
            *([f"validation_ap50 {test.tested.recall:.4f}"] if "validation" in parts else []),
            f"test_ap50 {test.tested.test_recall:.4f}",
        )


class FinderReport(Report):
    def on_end(self) -> None:
        if self._last is None:
            return
        config, path = self._plan.config, self._folder / "report.html"
        role, scores = list(self._last.found.items())[-1]
        model = f"{config.model} (iteration {self._last.tested.iteration})"
        history = (self._folder / METRICS).read_bytes()
        write_finder_report(path, scores, model, f"the {role} part of {config.data}", history)
        self._say(f"Report: {path}")


class FinderSummary(Summary):
    _scores_found: BoxScores | None = None

    def on_test(self, test: Test) -> None:
        self._scores_found = [*test.found.values()][-1]

    def on_end(self) -> None:
        self._length()
        if self._scores_found:
            self._say(str(self._scores_found))
        if checkpoint := self._model(result_of(self._plan.progress, self._folder)):
            words = "index", "add", "--index", "gallery", "--finder", str(checkpoint)
            self._say(f"Next: {command_line(*words)}")
