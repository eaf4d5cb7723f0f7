"""The application: the routes, the page's files, and the gate before them."""

import base64
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Response
from starlette.exceptions import HTTPException

from metric_learning.config.server import ServerOptions
from metric_learning.errors import InputError, RunError
from metric_learning.index.index import Index
from metric_learning.server import schema
from metric_learning.server.access import download_pass
from metric_learning.server.gallery_routes import image_routes, label_routes
from metric_learning.server.gate import Gate
from metric_learning.server.history_routes import history_routes
from metric_learning.server.metrics import CONTENT_TYPE, Metrics
from metric_learning.server.queues import make_queues, turn
from metric_learning.server.responses import RETRY_SOON, Json, explain_errors
from metric_learning.server.review_routes import review_routes
from metric_learning.server.upload_routes import upload_routes

_PAGE = Path(__file__).with_name("page")
# Not from `mimetypes`: some machines call JavaScript plain text, which a browser will not run.
_MEDIA = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def create_app(
    index: Index, options: ServerOptions, token: str | None, examples: Sequence[bytes] = ()
) -> FastAPI:
    """`examples` are the demonstration's: PNG files that the page suggests as queries."""
    app = FastAPI(
        title="paddle-metric-learning",
        version=version("paddle-metric-learning"),
        description="A server that has a token needs `Authorization: Bearer TOKEN`.",
        responses={"4XX": {"model": schema.ErrorReply}, 503: {"model": schema.ErrorReply}},
        redirect_slashes=False,
        docs_url=None,  # these two pages load their scripts from the internet
        redoc_url=None,
    )
    index.follow_rebuilds()
    options = options.model_copy(update={"read_only": options.read_only or index.read_only})
    queues = make_queues(options.max_queue)
    metrics = Metrics(queues.values(), lambda: _size(index))
    files = {f"/page/{path.name}": path for path in _PAGE.iterdir() if path.suffix in _MEDIA}
    files["/"] = files.pop("/page/index.html")
    app.include_router(upload_routes(index, options, metrics))
    for routes in (image_routes, label_routes, history_routes, review_routes):
        app.include_router(routes(index))
    app.include_router(_status_routes(index, metrics))
    app.include_router(_page_routes(files, options, token, examples))
    explain_errors(app)
    open_paths = frozenset({"/health", *files})
    app.add_middleware(
        Gate, options=options, token=token, open_paths=open_paths, queues=queues, metrics=metrics
    )
    return app


def _size(index: Index) -> float:
    try:
        return len(index)
    except (InputError, RunError):  # the other metrics matter most while the database is down
        return float("nan")


def _status_routes(index: Index, metrics: Metrics) -> APIRouter:
    routes = APIRouter(dependencies=[Depends(turn)])

    @routes.head("/health", include_in_schema=False)
    @routes.get("/health")
    def health() -> dict[str, str]:
        """200 when the model is loaded and the gallery can be read."""
        try:
            len(index)
            index.embed([])  # after a rebuild, this loads the new model
        except (InputError, RunError):  # the cause is not for a caller without the token
            raise HTTPException(503, "The gallery cannot be read.", RETRY_SOON) from None
        return {"status": "ok"}

    @routes.get("/metrics", response_class=Response)
    def prometheus_metrics() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE)

    return routes


def _page_routes(
    files: dict[str, Path], options: ServerOptions, token: str | None, examples: Sequence[bytes]
) -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    contents = {url: (path.read_bytes(), _MEDIA[path.suffix]) for url, path in files.items()}

    @routes.get("/page/settings")
    async def settings() -> Json:
        pictures = [base64.b64encode(example).decode() for example in examples]
        shown = options.model_dump(include={"read_only", "max_upload_mb", "max_images"})
        return Json(shown | {"examples": pictures, "demonstration": bool(examples)})

    @routes.get("/page/download_pass")
    async def pass_for_a_download() -> Json:
        return Json(download_pass(token) if token else {})

    @routes.get("/page/{name}")
    async def page_file(name: str) -> Response:
        return file_at(f"/page/{name}")

    @routes.get("/")
    async def page() -> Response:
        return file_at("/")

    def file_at(url: str) -> Response:
        if url not in contents:
            raise HTTPException(404)
        return Response(contents[url][0], media_type=contents[url][1])

    return routes
