"""Follows a run's folder from another process."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path

from metric_learning.checkpoint.finding import is_checkpoint, numbered_folders, runs_under
from metric_learning.checkpoint.format import DamagedCheckpointError, read_checkpoint
from metric_learning.checkpoint.model import BackboneFactory
from metric_learning.config.serving import ServingOptions
from metric_learning.errors import InputError
from metric_learning.inference.embedder import Embedder, open_embedder
from metric_learning.inference.export_format import export_at

POLL_SECONDS = 0.5

logger = logging.getLogger(__name__)


def watch(
    options: ServingOptions, timeout: float | None, backbone: BackboneFactory | None = None
) -> Iterator[tuple[int, Embedder]]:
    """Each checkpoint once, oldest first, until the run's last or `timeout` seconds of nothing."""
    run = options.checkpoint
    if run is None or run.is_file() or is_checkpoint(run) or export_at(run):
        raise InputError("--watch follows a run. Give its folder as --checkpoint output/MODEL.")
    if not run.exists():
        logger.warning("%s does not exist yet; waiting for it.", run)
    seen: set[Path] = set()
    has_scored, quiet_since = False, time.monotonic()
    while True:
        waiting = [folder for folder in _checkpoints(run) if folder not in seen]
        for folder in waiting:
            seen.add(folder)
            try:
                checkpoint = read_checkpoint(folder)
                embedder = open_embedder(
                    options.model_copy(update={"checkpoint": folder}), backbone
                )
            except InputError as error:
                if folder.exists() and not isinstance(error, DamagedCheckpointError):
                    raise
                logger.warning("Passing over %s, which is damaged or already deleted.", folder)
                continue
            yield checkpoint.iteration, embedder
            has_scored = True
            quiet_since = time.monotonic()
            # An extended run has a checkpoint that was once its last.
            is_newest = _checkpoints(run)[-1:] == [folder]
            if is_newest and checkpoint.iteration >= checkpoint.config.total_iter_num:
                return
        if not waiting:
            if timeout is not None and time.monotonic() - quiet_since > timeout:
                if not has_scored:
                    raise InputError(
                        f"no checkpoint came to {run} in {timeout:g} s. Check the path."
                    )
                logger.info("No new checkpoint for %g s.", timeout)
                return
            time.sleep(POLL_SECONDS)


def _checkpoints(folder: Path) -> list[Path]:
    runs = runs_under(folder) or [folder]
    if len(runs) > 1:
        raise InputError(f"{folder} holds several runs. Name one: {', '.join(map(str, runs))}.")
    return numbered_folders(runs[0])
