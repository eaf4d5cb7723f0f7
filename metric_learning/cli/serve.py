"""Answers over HTTP, with a web page to search, review and keep a gallery."""

import logging
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from metric_learning.config.base import Options
from metric_learning.config.server import Limits, ListeningOptions, ServerOptions
from metric_learning.config.serving import RuntimeOptions, ServingOptions, given_among
from metric_learning.errors import InputError

logger = logging.getLogger(__name__)
_EXTRA = ("fastapi", "uvicorn", "python_multipart", "prometheus_client")


class IndexToServe(Options):
    """Index"""

    index: str | None = None
    """A folder or a postgresql:// URL; a new one is made. Left out: a demonstration."""


class Arguments(IndexToServe, ListeningOptions, Limits, ServingOptions):
    pass


def run(arguments: Arguments) -> None:
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise InputError(f"serve needs {missing[0]}: pip install 'paddle-metric-learning[serve]'.")
    if arguments.index is None and arguments.names_a_model:
        raise InputError("a model needs a gallery. Add --index with a new folder to start one.")
    from metric_learning.cli.indexes import open_index
    from metric_learning.server.demo import demo_gallery
    from metric_learning.server.running import Server, exit_on_sigterm

    server = Server(ServerOptions(**given_among(arguments, ServerOptions)))
    exit_on_sigterm()
    with ExitStack() as stack:
        if arguments.index is None:
            logger.info("No --index: training a small model for a gallery of handwritten numbers.")
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="metric-learning-")))
            index, examples = demo_gallery(folder, **given_among(arguments, RuntimeOptions))
            name = "a demonstration, whose changes are not kept,"
        else:
            index, examples = open_index(arguments.index, arguments), []
            index.follow_rebuilds(**given_among(arguments, RuntimeOptions))
            name = str(index)
        stack.enter_context(closing(index))
        if not index.revision and not (arguments.read_only or index.read_only):
            index.add([])  # makes a new gallery, to be filled through the server
        server.run(index, lambda: print(f"Serving {name} at {server.url}", flush=True), examples)
