"""A PostgreSQL server of our own, with pgvector, on 127.0.0.1."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

PASSWORD = "s3cret-of-the-tests"


class Server:
    def __init__(self, programs, folder):
        self.programs, self.data, self._numbers = programs, folder / "data", count()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses root
        if self._user:
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (secret := folder / "password").write_text(PASSWORD)
        flags = "--no-sync --data-checksums --auth=password --username=owner --encoding=UTF8"
        self._run("initdb", *flags.split(), "--pwfile", secret)
        with (self.data / "postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {self.port}\n"
                "unix_socket_directories = ''\n"
                # Only processes crash here. With it, recovery first syncs every test's database.
                "fsync = off\n"
            )

    def _run(self, program, *words):
        command = [self.programs / program, "-D", self.data, *words]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "start", "--log", self.data / "log")

    def crash(self):
        """It stops without a checkpoint, and must recover from its log."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    def url(self, database):
        return f"postgresql://owner:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, sql, url=None):
        import psycopg

        with psycopg.connect(url or self.url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        self.execute(f"CREATE DATABASE {(name := f'gallery{next(self._numbers)}')}")
        return self.url(name)


@contextmanager
def running_server(parent=None):
    programs = Path(os.environ.get("POSTGRES_BIN", "/opt/metric-learning-postgres/bin"))
    if not ((programs / "postgres").exists() and find_spec("psycopg")):
        pytest.skip("needs psycopg, and PostgreSQL with pgvector in the folder $POSTGRES_BIN")
    with TemporaryDirectory(dir=parent) as folder:
        server = Server(programs, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.crash()
