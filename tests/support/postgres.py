"""A private PostgreSQL on loopback, which a test may stop, crash and start again."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

SETTINGS = (
    "fsync=off",
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "max_connections=200",
)


def find_postgres_program(name):
    # Debian installs these programs outside PATH.
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(installed[-1]) if installed else shutil.which(name)


class PostgresServer:
    def __enter__(self):
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        self._directory = Path(tempfile.mkdtemp(prefix="postgres-"))
        self._database_numbers = itertools.count()
        if self._user:
            shutil.chown(self._directory, self._user)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        options = (
            "--username=janitor",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        )
        assert self._start_program("initdb", *options).wait() == 0, self.log
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._directory)

    def start(self):
        self._server = self._start_program(
            "postgres", "-p", str(self.port), *(f"--{setting}" for setting in SETTINGS)
        )
        while True:
            try:
                return psycopg.connect(self._build_url("postgres")).close()
            except psycopg.OperationalError:
                assert self._server.poll() is None, self.log
                time.sleep(0.05)

    def crash(self):
        """Stop without a checkpoint, dropping all connections. The next start replays the WAL."""
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()

    def restart(self):
        self.crash()
        self.start()

    def create_database(self, copy_of=None):
        """Create a database and return its URL. `copy_of` is the URL of an unused template."""
        name = f"test{next(self._database_numbers)}"
        template = copy_of.rpartition("/")[2] if copy_of else "template1"
        with psycopg.connect(self._build_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self._build_url(name)

    @property
    def log(self):
        return (self._directory / "log").read_text()

    def _build_url(self, name):
        return f"postgresql://janitor@127.0.0.1:{self.port}/{name}"

    def _start_program(self, name, *arguments):
        as_user = (f"--reuid={self._user}", "--regid=65534", "--clear-groups") if self._user else ()
        with (self._directory / "log").open("a") as log:
            command = [
                "setpriv",
                *as_user,
                "--pdeathsig=QUIT",
                find_postgres_program(name),
                "-D",
                "data",
                *arguments,
            ]
            environment = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
            return subprocess.Popen(
                command, cwd=self._directory, stdout=log, stderr=log, env=environment
            )
