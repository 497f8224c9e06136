"""The service's side of a mount namespace, in which a workspace's overlays are mounted."""

import asyncio
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from app.core.errors import JanitorError
from app.sandbox.overlay import syscalls
from app.system.disk_space import NO_SPACE_ERRNOS, DiskFullError
from app.system.subprocess import ChildProcess

_PACKAGE_ROOT = Path(__file__).parents[3]
_SERVER_SCRIPT = (
    f"import sys; sys.path.append({str(_PACKAGE_ROOT)!r}); "
    "from app.sandbox.overlay.server import main; main()"
)


class OverlayError(JanitorError):
    costs_attempt = False

    def __init__(self, detail: str) -> None:
        super().__init__(f"The overlay file system failed: {detail}.", "Run the job again.")


class MountNamespace:
    """Its mounts are visible in the sandboxes that enter it, and at `get_host_path(path)`."""

    def __init__(self, process: ChildProcess, channel: socket.socket) -> None:
        self._process = process
        self._channel = channel
        self._lock = asyncio.Lock()
        self._view_root = f"/proc/{process.pid}/root"

    @classmethod
    async def create(cls) -> Self:
        """Raises OverlayError if the host does not allow it."""
        if not syscalls.IS_SUPPORTED_MACHINE:
            raise OverlayError(f"the architecture {os.uname().machine} is not supported")
        channel, server_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with server_socket:
            process = await ChildProcess.start(
                [sys.executable, "-ISc", _SERVER_SCRIPT, str(server_socket.fileno())],
                {},
                directory=Path("/"),
                descriptors=[server_socket.fileno()],
            )
        channel.setblocking(False)
        namespace = cls(process, channel)
        try:
            await namespace._send_request("unshare")
        except BaseException:
            await namespace.close()
            raise
        return namespace

    @property
    def entry_command(self) -> list[str]:
        """The command that runs its further arguments in this namespace."""
        target = f"--target={self._process.pid}"
        return ["nsenter", target, "--user", "--mount", "--preserve-credentials", "--"]

    def get_host_path(self, path: Path) -> Path:
        """Return the path at which the service sees what this namespace has at `path`."""
        return Path(f"{self._view_root}{path.resolve()}")

    def get_inner_path(self, path: Path) -> Path:
        """Reverse `get_host_path`. Any other path is returned as it is."""
        if path.is_relative_to(self._view_root):
            return "/" / path.relative_to(self._view_root)
        return path

    async def mount(self, target: Path, upper: Path, work: Path, lowers: Sequence[Path]) -> None:
        """Mount an overlay on `target`. The first of `lowers` is the topmost."""
        await self._send_request("mount", target, upper, work, *lowers)

    async def unmount(self, target: Path) -> None:
        await self._send_request("unmount", target)

    async def supervise_renames(self, listener: int, init_pid: int) -> socket.socket:
        """Answer the renames that a sandbox's seccomp filter reports on `listener`.

        The returned socket reaches EOF when the sandbox has exited and its last rename is complete.
        """
        completion_socket, server_socket = socket.socketpair()
        with server_socket, ExitStack() as cleanup:
            cleanup.callback(completion_socket.close)
            descriptors = [listener, server_socket.fileno()]
            await self._send_request("supervise", str(init_pid), descriptors=descriptors)
            cleanup.pop_all()
        return completion_socket

    async def raise_if_lost(self) -> None:
        await self._send_request("ping")

    async def close(self) -> None:
        """Remove all mounts. No sandbox may be running."""
        self._process.kill()
        try:
            await self._process.wait()
            async with self._lock:
                self._channel.close()
        finally:
            self._process.close()

    async def _send_request(
        self, operation: str, *fields: str | Path, descriptors: Sequence[int] = ()
    ) -> None:
        request = b"\0".join(map(os.fsencode, (operation, *fields)))
        # Otherwise a cancelled caller would leave its reply for the next one.
        reply = await asyncio.shield(self._exchange(request, descriptors))
        if not reply:
            raise OverlayError("its helper process has exited")
        if int(reply) in NO_SPACE_ERRNOS:
            raise DiskFullError
        if int(reply):
            raise OverlayError(f"`{operation}` reported {os.strerror(int(reply))!r}")

    async def _exchange(self, request: bytes, descriptors: Sequence[int]) -> bytes:
        async with self._lock:
            try:
                socket.send_fds(self._channel, [request], descriptors)
                return await asyncio.get_running_loop().sock_recv(self._channel, 16)
            except OSError:
                return b""
