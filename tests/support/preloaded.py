"""Starts `janitor` by forking a server process that has already imported the code.

Imports are most of the startup time. Each fork has its own session, working directory, environment
and standard streams, and exits like any Python program.
"""

import asyncio
import gc
import importlib
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache

PRELOADED_MODULES = (
    "app.main",
    "app.cli.local_session",
    "app.web.server",
    "handlers",
    "alembic.command",
    "alembic.config",
)


class ForkedProcess:
    """A subset of `asyncio.subprocess.Process`. The fork is killed if this process exits."""

    returncode = stdout = None

    @classmethod
    async def start(cls, arguments, cwd, variables, stdout_file, stderr_file):
        parent_socket, child_socket = socket.socketpair()
        with child_socket:
            socket.send_fds(
                _get_fork_server()[0],
                [b"."],
                [child_socket.fileno(), stdout_file.fileno(), stderr_file.fileno()],
            )
        reader, writer = await asyncio.open_connection(sock=parent_socket)
        writer.write(
            json.dumps([["janitor", *arguments], cwd, variables], default=str).encode() + b"\n"
        )
        return cls(int(await reader.readline()), reader, writer)

    def __init__(self, pid, reader, writer):
        self.pid = pid
        self._exit_task = asyncio.create_task(self._wait_for_exit(reader, writer))

    async def _wait_for_exit(self, reader, writer):
        self.returncode = int(await reader.readline())
        writer.close()
        return self.returncode

    async def wait(self):
        return await asyncio.shield(self._exit_task)

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


async def run_forked(arguments, cwd, variables):
    """Run `janitor`, and return its exit code, stdout and stderr. Cancellation kills it."""
    with tempfile.TemporaryFile() as stdout_file, tempfile.TemporaryFile() as stderr_file:
        fork = await ForkedProcess.start(arguments, cwd, variables, stdout_file, stderr_file)
        try:
            code = await fork.wait()
        finally:
            fork.kill()
        stdout_file.seek(0)
        stderr_file.seek(0)
        return code, stdout_file.read(), stderr_file.read()


def enable_forking(janitor):
    """Make the `JanitorProcess` start by forking.

    If PYTHONPATH selects other code, it still starts a new interpreter.
    """
    spawn_interpreter = janitor.spawn

    async def spawn(arguments, variables, log):
        if "PYTHONPATH" in variables:
            return await spawn_interpreter(arguments, variables, log)
        parent_socket, child_socket = socket.socketpair()
        with child_socket:
            fork = await ForkedProcess.start(arguments, os.curdir, variables, child_socket, log)
        # The writer is kept because garbage collection would close the connection.
        fork.stdout, fork.stdout_writer = await asyncio.open_connection(sock=parent_socket)
        return fork

    janitor.spawn = spawn


@cache
def _get_fork_server():
    """Return the fork server's socket and process. The server exits with this process."""
    parent_socket, child_socket = socket.socketpair()
    with child_socket:
        return parent_socket, subprocess.Popen(
            [sys.executable, "-P", __file__], env={}, stdin=child_socket, stdout=subprocess.DEVNULL
        )


def _serve_fork_requests():
    """Fork for each request. This returns only in a child that is to run a command."""
    requests = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with requests:
        while descriptors := socket.recv_fds(requests, 1, 3)[1]:
            if os.fork() == 0:
                break
            for descriptor in descriptors:
                os.close(descriptor)
        else:
            os._exit(0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    control_descriptor, stdout_descriptor, stderr_descriptor = descriptors
    with open(control_descriptor, "rb") as control_stream:  # noqa: PTH123
        request = json.loads(control_stream.readline())
        if child_pid := os.fork():
            _supervise_child(child_pid, control_descriptor)
    _configure_child(
        *request, streams=(os.open(os.devnull, os.O_RDONLY), stdout_descriptor, stderr_descriptor)
    )


def _supervise_child(child_pid, control_descriptor):
    def kill_if_abandoned():
        os.read(control_descriptor, 1)
        with suppress(ProcessLookupError):
            os.kill(child_pid, signal.SIGKILL)

    try:
        threading.Thread(target=kill_if_abandoned).start()
        os.write(control_descriptor, b"%d\n" % child_pid)
        os.write(
            control_descriptor, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
        )
    finally:
        os._exit(0)


def _configure_child(argv, cwd, environment, streams):
    os.setsid()
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.update(environment)
    sys.argv = argv


if __name__ == "__main__":
    gc.disable()
    main_module, *_ = map(importlib.import_module, PRELOADED_MODULES)
    for bot in pkgutil.walk_packages(sys.modules["bots"].__path__, "bots."):
        importlib.import_module(bot.name)
    gc.freeze()
    gc.enable()
    _serve_fork_requests()
    main_module.main()
