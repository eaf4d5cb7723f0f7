"""Copies checkpoints to a second place, in the background."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from metric_learning.atomic import copy_folder, recover
from metric_learning.checkpoint.finding import FINAL, numbered_folders
from metric_learning.config.training import Config

log = logging.getLogger(__name__)


class Mirror:
    """A copy that fails is a warning: the run itself is still whole."""

    def __init__(self, config: Config, run: Path | None) -> None:
        self._run = run
        self._folder = config.mirror_dir / config.model if config.mirror_dir and run else None
        if run and self._folder and run.name == FINAL:
            self._folder /= FINAL
        if run and self._folder and self._folder.resolve() == run.resolve():
            self._folder = None  # the run was resumed from its mirror, and lives there now
        self._worker = ThreadPoolExecutor(1)
        self._last: Future[None] | None = None

    def copy(self, checkpoint: Path, then: Callable[[Path], None] | None = None) -> None:
        if self._folder:
            self._last = self._worker.submit(_copy, checkpoint, self._folder, then)

    def catch_up(self) -> None:
        """Copies what a killed run did not get to."""
        if not (self._run and self._folder):
            return
        for checkpoint in numbered_folders(self._run):
            if not (self._folder / checkpoint.name).exists():
                self.copy(checkpoint)
        if (self._run / "best").exists():
            self.copy(self._run / "best")

    def wait(self) -> None:
        if self._last:
            self._last.result()

    def close(self) -> None:
        self._worker.shutdown()


def _copy(checkpoint: Path, mirror: Path, then: Callable[[Path], None] | None) -> None:
    try:
        recover(mirror)
        copy_folder(checkpoint, mirror / checkpoint.name)
        if then:
            then(mirror)
    except OSError as error:
        log.warning("%s was not copied to %s: %s.", checkpoint, mirror, error.strerror or error)
