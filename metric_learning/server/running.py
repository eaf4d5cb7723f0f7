"""The server's process: its socket, and its start and end."""

import signal
import socket
import sys
from collections.abc import Callable, Sequence

import uvicorn

from metric_learning.config.server import ServerOptions
from metric_learning.errors import InputError
from metric_learning.index.index import Index
from metric_learning.server.access import read_token, require_token_beyond_loopback
from metric_learning.server.app import create_app
from metric_learning.threads import small_products


class Server:
    """Checks the token and takes the port at once, before the wait for a gallery and its model."""

    def __init__(self, options: ServerOptions) -> None:
        self._options, self._token = options, read_token(options.token_file)
        try:
            family, kind, protocol, _, address = socket.getaddrinfo(
                options.host, options.port, type=socket.SOCK_STREAM
            )[0]
            require_token_beyond_loopback(str(address[0]), self._token)
            # asyncio turns Nagle's 40 ms delay off only on a socket that names its protocol.
            self._socket = socket.socket(family, kind, protocol)
            if sys.platform != "win32":  # where it would let two servers share the port
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._socket.bind(address)
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"cannot listen on {options.host}, port {options.port} "
                f"({getattr(error, 'strerror', error)}). Give another --port or --host."
            ) from None

    @property
    def url(self) -> str:
        host, port = self._socket.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def run(
        self, index: Index, on_ready: Callable[[], None], examples: Sequence[bytes] = ()
    ) -> None:
        """Until SIGTERM or Ctrl-C, which uvicorn raises again once every request is answered."""
        index.embed([])  # loads the model
        config = uvicorn_config(index, self._options, self._token, examples)
        with self._socket, small_products():  # the requests already keep the cores busy
            self._socket.listen()
            on_ready()
            uvicorn.Server(config).run([self._socket])


def uvicorn_config(
    index: Index, options: ServerOptions, token: str | None, examples: Sequence[bytes] = ()
) -> uvicorn.Config:
    return uvicorn.Config(
        create_app(index, options, token, examples),
        # httptools, which uvicorn prefers, stops at an Upgrade header and drops the body after it.
        http="h11",
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_keep_alive=options.keep_alive_seconds,
    )


def exit_on_sigterm() -> None:
    """By an exception, so that what is open is closed."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
