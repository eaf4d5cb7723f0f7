"""Says in one message why the system has ended a run."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from metric_learning.errors import InputError, RunError
from metric_learning.graph.barrier import lost_rank
from metric_learning.training.planning.plan import Plan


@contextmanager
def failures_explained(plan: Plan, folder: Path | None) -> Iterator[None]:
    first_iteration = plan.progress.iteration
    try:
        yield
    except MemoryError as error:
        kind = InputError if plan.progress.iteration == first_iteration else RunError
        raise kind(
            "out of memory. Lower --train_batch_size, --test_batch_size or --image_shape."
        ) from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise RunError(
            f"cannot write to {folder}: {error.strerror}. The checkpoints so far are whole.\n"
            "Free some disk space, and go on with --checkpoint latest."
        ) from error
    except (RuntimeError, ValueError) as error:
        if "gloo" not in str(error).lower():
            raise
        raise lost_rank("another rank has died or does not answer") from error
