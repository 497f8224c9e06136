"""Manages one bubblewrap process, from its start until every process inside it has exited."""

import asyncio
import json
import mmap
import os
import socket
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from app.core.errors import JanitorError
from app.sandbox.namespace_diagnostics import HostRestrictions
from app.sandbox.overlay import syscalls
from app.sandbox.overlay.namespace import MountNamespace
from app.system.subprocess import ChildProcess

ISOLATION_OPTIONS = (
    "--unshare-all --unshare-user --disable-userns --die-with-parent --new-session --cap-drop ALL "
    "--uid 1000 --gid 1000 --hostname sandbox"
)

# The first program in the sandbox. It imports only C modules, to start in a few milliseconds.
# - A socket stays in the network namespace that created it, so the script creates the listeners
#   and passes them to the service. No relay process remains inside.
# - On an overlay, it also passes on the listener of a seccomp filter. See `overlay/renames.py`.
#   The flags, 40, are NEW_LISTENER and WAIT_KILLABLE_RECV.
# - It executes the command only after the service replies, so nothing starts if the service died
#   before --die-with-parent took effect.
# - It closes inherited descriptors, up to the highest, as some builds try each number in turn.
# - The kernel kills the sandbox before the service when out of memory, and schedules it last.
BOOTSTRAP_SCRIPT = """
import _signal, _socket, posix, resource, sys
channel, tasks, file_bytes, ports, seccomp, *command = sys.argv[1:]
channel = _socket.socket(fileno=int(channel))
listeners = [_socket.socket() for port in ports.split()]
for listener, port in zip(listeners, ports.split()):
    listener.bind(("127.0.0.1", int(port)))
    listener.listen(128)
descriptors = b"".join(listener.fileno().to_bytes(4, sys.byteorder) for listener in listeners)
if seccomp:
    import _ctypes, array
    number, program = seccomp.split()
    program = array.array("B", bytes.fromhex(program))
    header = array.array("Q", [len(program) // 8, program.buffer_info()[0]]).tobytes()
    syscall = _ctypes.dlsym(_ctypes.dlopen(None), "syscall")
    descriptor = _ctypes.call_function(syscall, (int(number), 1, 40, header))
    if descriptor < 0:
        sys.exit("seccomp notifications are unavailable")
    descriptors += descriptor.to_bytes(4, sys.byteorder)
channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
if channel.recv(1):
    posix.closerange(3, max(map(int, posix.listdir("/proc/self/fd"))) + 1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    limits = {resource.RLIMIT_NPROC: int(tasks), resource.RLIMIT_FSIZE: int(file_bytes)}
    for kind, limit in limits.items():
        if not 0 <= resource.getrlimit(kind)[1] < limit:
            resource.setrlimit(kind, (limit, limit))
    posix.write(posix.open("/proc/self/oom_score_adj", posix.O_WRONLY), b"1000")
    posix.nice(10)
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    _signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
    posix.execv("/usr/bin/env", ["env", "--", *command])
"""


class SandboxUnavailableError(JanitorError):
    costs_attempt = False

    def __init__(self, detail: str) -> None:
        message = " ".join(detail.split()).rstrip(".")
        remedy = HostRestrictions.detect().format_remedy(message)
        super().__init__(f"The sandbox cannot start: {message}.", remedy)


class KernelLimits(NamedTuple):
    """The values of RLIMIT_NPROC and RLIMIT_FSIZE."""

    tasks: int
    file_bytes: int


class BubblewrapProcess:
    process: ChildProcess
    listeners: list[socket.socket]  # On the sandbox's loopback interface, in the order of `ports`.
    _init_process: psutil.Process  # PID 1 inside. When it exits, the kernel kills all the others.

    def __init__(self, program: Path, python: Path, namespace: MountNamespace | None) -> None:
        """`namespace` has the overlays that the sandbox uses, if it uses any."""
        self._program = program
        self._python = python
        self._namespace = namespace
        self._rename_completion_socket: socket.socket | None = None

    async def launch(
        self,
        argv: Sequence[str],
        options: Sequence[str],
        files: Mapping[str, str],
        ports: Sequence[int],
        limits: KernelLimits,
    ) -> None:
        """Start `argv` with the bubblewrap `options`. `files` maps sandbox paths to contents."""
        service_socket, sandbox_socket = socket.socketpair()
        with service_socket, sandbox_socket, ExitStack() as stack:

            def create_descriptor(content: str) -> int:
                file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
                file.write(os.fsencode(content))
                file.seek(0)
                return file.fileno()

            info_descriptor = create_descriptor("")
            file_descriptors = {path: create_descriptor(content) for path, content in files.items()}
            options = [*ISOLATION_OPTIONS.split(), "--info-fd", str(info_descriptor), *options]
            for path, descriptor in file_descriptors.items():
                options += ["--file", str(descriptor), path]
            options += ["--remount-ro", "/dev", "--remount-ro", "/"]  # Both are unlimited tmpfs.
            # The sandbox can read bubblewrap's command line and environment, so the options are
            # passed in a file.
            options_descriptor = create_descriptor("\0".join(options) + "\0")
            bootstrap_command = [
                str(self._python),
                "-ISc",
                BOOTSTRAP_SCRIPT,
                str(sandbox_socket.fileno()),
                str(limits.tasks),
                str(limits.file_bytes),
                " ".join(map(str, ports)),
                _format_seccomp_argument() if self._namespace else "",
            ]
            await self._spawn_process(
                ["--args", str(options_descriptor), "--", *bootstrap_command, *argv],
                [
                    options_descriptor,
                    info_descriptor,
                    sandbox_socket.fileno(),
                    *file_descriptors.values(),
                ],
            )
            sandbox_socket.close()

            descriptors = await self._receive_descriptors(service_socket, len(ports) + 1)
            self.listeners = [socket.socket(fileno=number) for number in descriptors[: len(ports)]]
            info = json.loads(os.pread(info_descriptor, 4096, 0))
            self._init_process = psutil.Process(info["child-pid"])
            if self._namespace:
                stack.callback(os.close, descriptors[-1])
                await self._supervise_renames(self._namespace, descriptors[-1])
            service_socket.send(b".")

    async def _supervise_renames(self, namespace: MountNamespace, listener: int) -> None:
        try:
            self._rename_completion_socket = await namespace.supervise_renames(
                listener, self._init_process.pid
            )
        except JanitorError:
            await self.terminate()
            raise

    async def _spawn_process(self, arguments: Sequence[str], descriptors: Sequence[int]) -> None:
        argv = ["bwrap", *arguments]
        program: Path | None = self._program
        if self._namespace:
            argv = [*self._namespace.entry_command, str(self._program), *arguments]
            program = None
        try:
            self.process = await ChildProcess.start(
                argv, {}, program=program, descriptors=descriptors
            )
        except OSError as error:
            raise SandboxUnavailableError(str(error)) from error

    async def _receive_descriptors(self, channel: socket.socket, max_count: int) -> list[int]:
        await _wait_until_readable(channel)
        handshake, descriptors, _, _ = socket.recv_fds(channel, 1, max_count)
        if not handshake:
            stderr = await self.process.stderr.read()
            await self.process.wait()
            self.process.close()
            raise SandboxUnavailableError(stderr.decode(errors="replace"))
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return descriptors

    def measure_usage(self) -> tuple[int, int]:
        """Return the number of processes in the sandbox, and their total resident bytes."""
        directories = self._list_process_directories()
        page_count = 0
        for directory in directories:
            with suppress(OSError):
                page_count += int((directory / "statm").read_bytes().split()[1])
        return len(directories), page_count * mmap.PAGESIZE

    def measure_unlinked_bytes(self) -> int:
        """Return the size of the files that are deleted but still open, which `du` cannot find."""
        sizes = {}
        for directory in self._list_process_directories():
            with suppress(OSError):
                for descriptor in (directory / "fd").iterdir():
                    with suppress(OSError):
                        status = descriptor.stat()
                        if status.st_nlink == 0:
                            sizes[status.st_dev, status.st_ino] = status.st_blocks * 512
        return sum(sizes.values())

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._init_process.kill()

    async def terminate(self) -> None:
        """Kill the sandbox, and wait until no process in it can write to the tree."""
        self.kill()
        await self.process.wait()
        while self._is_alive():  # noqa: ASYNC110 (PID 1 is not the service's child, so poll)
            await asyncio.sleep(0.001)
        if self._rename_completion_socket:  # The helper may still be moving a directory's files.
            with self._rename_completion_socket:
                await _wait_until_readable(self._rename_completion_socket)
        self.process.close()
        for listener in self.listeners:
            listener.close()

    def _list_process_directories(self) -> list[Path]:
        """Read the sandbox's own /proc, so that the cost does not grow with the host's load."""
        proc_directory = Path(f"/proc/{self._init_process.pid}/root/proc")
        try:
            paths = list(proc_directory.iterdir())
        except OSError:
            if self._is_alive():  # The host hides the root directory of the sandbox.
                return self._list_host_directories()
            return []
        if not self._is_alive():  # Another process may have its ID now.
            return []
        return [path for path in paths if path.name.isdigit() and path.name != "1"]

    def _list_host_directories(self) -> list[Path]:
        try:
            processes = self._init_process.children(recursive=True)
        except psutil.NoSuchProcess:
            return []
        return [Path("/proc", str(process.pid)) for process in processes]

    def _is_alive(self) -> bool:
        try:
            return (
                self._init_process.is_running()
                and self._init_process.status() != psutil.STATUS_ZOMBIE
            )
        except psutil.NoSuchProcess:
            return False


def _format_seccomp_argument() -> str:
    return f"{syscalls.get_seccomp_number()} {syscalls.build_rename_filter().hex()}"


async def _wait_until_readable(channel: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    loop.add_reader(channel.fileno(), readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(channel.fileno())
