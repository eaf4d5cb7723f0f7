"""The store in which the ranks of one machine meet. Paddle's own listens on every interface.

It speaks the protocol of Paddle's TCPStore, whose clients the ranks stay. It runs as a script, so
that the ranks go on while their parent is suspended, and ends when its standard input does.
"""

import socket
import struct
import sys
import threading
from contextlib import suppress

_ADD, _GET, _CHECK, _SET, _WAIT = range(5)
_STOP_WAIT, _READY, _NOT_READY = (struct.pack("i", reply) for reply in (1, 2, 3))


class _Store:
    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}
        self._changed = threading.Condition()

    def accept(self, listener: socket.socket) -> None:
        while True:
            threading.Thread(target=self._serve, args=[listener.accept()[0]], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        def number(form: str) -> int:
            return struct.unpack(form, requests.read(struct.calcsize(form)))[0]

        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with client, client.makefile("rb") as requests, suppress(OSError, struct.error):
            while True:
                command, key = number("i"), requests.read(number("N"))
                amount = number("q") if command == _ADD else 0
                value = requests.read(number("N")) if command == _SET else b""
                client.sendall(self._reply(command, key, amount, value))

    def _reply(self, command: int, key: bytes, amount: int, value: bytes) -> bytes:
        with self._changed:
            if command == _CHECK:
                return _READY if key in self._values else _NOT_READY
            if command in (_WAIT, _GET):
                self._changed.wait_for(lambda: key in self._values)
                value = self._values[key]
                return _STOP_WAIT if command == _WAIT else struct.pack("N", len(value)) + value
            self._changed.notify_all()
            if command == _SET:
                self._values[key] = value
                return b""
            total = int(self._values.get(key, 0)) + amount
            self._values[key] = b"%d" % total
            return struct.pack("q", total)


if __name__ == "__main__":
    inherited = socket.socket(fileno=int(sys.argv[1]))
    threading.Thread(target=_Store().accept, args=[inherited], daemon=True).start()
    sys.stdin.read()
