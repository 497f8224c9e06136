"""A child process that is cheap to start.

uvloop uses fork(), which copies the service's page tables and then faults on every page that is
touched. `subprocess` uses vfork(), whose cost does not depend on the service's size.
"""

import asyncio
import os
import socket
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Self

MAX_LINE_BYTES = 64 << 20


class ChildProcess:
    """A process in its own session, so that Ctrl+C reaches only the service, which stops it."""

    def __init__(self, process: subprocess.Popen[bytes], stdin: asyncio.StreamWriter) -> None:
        assert process.stdout and process.stderr  # noqa: PT018
        stdout_pipe = _PipeTransport(process.stdout)
        stderr_pipe = _PipeTransport(process.stderr)
        self._pipes = (stdout_pipe, stderr_pipe)
        self.pid = process.pid
        self.stdin = stdin
        self.stdout = stdout_pipe.reader
        self.stderr = stderr_pipe.reader
        self._process = process
        self._exited = asyncio.Event()
        threading.Thread(target=self._reap, args=[asyncio.get_running_loop()], daemon=True).start()

    @classmethod
    async def start(
        cls,
        argv: Sequence[str | bytes],
        environment: Mapping[str, str],
        *,
        program: Path | None = None,
        directory: Path | None = None,
        descriptors: Sequence[int] = (),
    ) -> Self:
        """Start `argv`. Nothing is awaited after the spawn, so cancellation leaks no process."""
        parent_socket, child_socket = socket.socketpair()
        with child_socket, ExitStack() as cleanup:
            _, stdin = await asyncio.open_connection(sock=parent_socket)
            cleanup.callback(stdin.close)
            # Spawn on the event loop's thread, which outlives the child. The kernel treats the end
            # of the spawning thread as the parent's death.
            process = subprocess.Popen(  # noqa: ASYNC220
                argv,
                executable=program,
                cwd=directory,
                env=environment,
                stdin=child_socket.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=descriptors,
                start_new_session=True,
            )
            cleanup.pop_all()
        return cls(process, stdin)

    @property
    def output_byte_count(self) -> int:
        """The number of bytes read from stdout and stderr so far."""
        return sum(pipe.byte_count for pipe in self._pipes)

    async def wait(self) -> int:
        await self._exited.wait()
        return self._process.returncode

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        """Close the process's streams."""
        self.stdin.close()
        for pipe in self._pipes:
            pipe.close()

    def _reap(self, loop: asyncio.AbstractEventLoop) -> None:
        self._process.wait()
        with suppress(RuntimeError):  # The event loop has closed.
            loop.call_soon_threadsafe(self._exited.set)


class _PipeTransport(asyncio.ReadTransport):
    """A pipe reader. uvloop's own closes its descriptor twice, when it may have been reused."""

    def __init__(self, file: IO[bytes]) -> None:
        self.byte_count = 0
        self._file = file
        self._loop = asyncio.get_running_loop()
        self.reader = asyncio.StreamReader(MAX_LINE_BYTES)
        self.reader.set_transport(self)
        os.set_blocking(file.fileno(), False)
        self.resume_reading()

    def pause_reading(self) -> None:
        self._loop.remove_reader(self._file.fileno())

    def resume_reading(self) -> None:
        if not self._file.closed:
            self._loop.add_reader(self._file.fileno(), self._read)

    def close(self) -> None:
        if not self._file.closed:
            self.pause_reading()
            self._file.close()
            self.reader.feed_eof()

    def _read(self) -> None:
        with suppress(BlockingIOError):
            if chunk := os.read(self._file.fileno(), 1 << 16):
                self.byte_count += len(chunk)
                self.reader.feed_data(chunk)
            else:
                self.close()
