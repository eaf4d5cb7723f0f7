"""Which folder a run writes into, and the lock that keeps it for one run at a time."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from metric_learning.atomic import recover
from metric_learning.checkpoint.finding import holds_run, numbered_folders
from metric_learning.checkpoint.format import Checkpoint
from metric_learning.config.training import NOT_PERSISTED, Config
from metric_learning.errors import InputError
from metric_learning.training.planning.devices import placement
from metric_learning.writable import check_folder_writable

log = logging.getLogger(__name__)
DEFAULT_SAVE_DIR = Path("output")


def is_latest(checkpoint: Path | None) -> bool:
    return str(checkpoint).lower() == "latest"


def default_save_dirs() -> list[Path]:
    """Those of output, output2, ... that exist."""
    name = DEFAULT_SAVE_DIR.name
    return [p for p in Path().glob(f"{name}*") if (p.name.removeprefix(name) or "1").isdecimal()]


def _may_write_over(run: Path, config: Config, resumed: Checkpoint | None) -> bool:
    """A run's folder may be resumed or replayed, but its later checkpoints are never lost."""
    if resumed is None:
        return is_latest(config.checkpoint)
    if config.reset_counter or resumed.folder.resolve().parent != run.resolve():
        return False
    has_later = any(int(folder.name) > resumed.iteration for folder in numbered_folders(run))
    if is_latest(config.checkpoint) or not has_later:
        return True
    is_changed = config.reset_optimizer or config.reset_classifier or config.allow_changed_data
    options = config.model_dump(exclude=NOT_PERSISTED)
    return not is_changed and options == resumed.config.model_dump(exclude=NOT_PERSISTED)


def _named_folder(config: Config, resumed: Checkpoint | None) -> Path | None:
    if config.model_save_dir is not None:
        return config.model_save_dir / config.model
    if resumed is None:
        return None
    run = resumed.folder.parent if resumed.folder.name else resumed.folder.resolve().parent
    is_a_run = run.resolve().name == config.model
    return run if is_a_run and _may_write_over(run, config, resumed) else None


def check_named_folder(config: Config, resumed: Checkpoint | None) -> None:
    if placement().rank:
        return  # only rank 0 writes, and by now it may have
    run = _named_folder(config, resumed)
    check_folder_writable(run or Path(), "--model_save_dir")
    if run and holds_run(run) and not _may_write_over(run, config, resumed):
        raise InputError(
            f"{run} already holds a run that this one would overwrite.\n"
            "Go on with that run by --checkpoint latest, or give another --model_save_dir."
        )
    if config.mirror_dir is None:
        return
    mirror = config.mirror_dir / config.model
    check_folder_writable(mirror, "--mirror_dir")
    is_resuming = resumed is not None or is_latest(config.checkpoint)
    if not is_resuming and (holds_run(mirror) or (run and mirror.resolve() == run.resolve())):
        raise InputError(f"--mirror_dir: {mirror} is a run's folder. Give a place of its own.")


def _lock(run: Path) -> FileLock | None:
    run.mkdir(parents=True, exist_ok=True)
    lock = FileLock(run / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


def _first_free(model: str) -> tuple[Path, FileLock]:
    for number in count(1):
        save_dir = Path(f"{DEFAULT_SAVE_DIR}{number if number > 1 else ''}")
        run = save_dir / model
        if not (save_dir.is_file() or holds_run(run)) and (lock := _lock(run)):
            return run, lock
    raise AssertionError


@contextmanager
def claimed_folder(config: Config, resumed: Checkpoint | None) -> Iterator[Path]:
    if run := _named_folder(config, resumed):
        lock = _lock(run)
        if lock is None:
            raise InputError(
                f"another run is writing to {run}. Wait for it, or give another --model_save_dir."
            )
    else:
        run, lock = _first_free(config.model)
    try:
        check_named_folder(config, resumed)  # again, now that nobody else can change it
        recover(run)
        yield run
    finally:
        lock.release()
        if all(path.name == ".lock" for path in run.glob("*")):
            with suppress(OSError):  # a refused run leaves nothing behind
                (run / ".lock").unlink(missing_ok=True)
                run.rmdir()
                run.parent.rmdir()
