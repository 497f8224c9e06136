"""Runs agents, tests and setup commands in a sandbox, and enforces its resource limits."""

import asyncio
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path

from app.core.errors import JanitorError
from app.domain.test_results import ResourceLimit
from app.sandbox.bubblewrap import BubblewrapProcess, KernelLimits, SandboxUnavailableError
from app.sandbox.disk_quota import DISK_USAGE_SCRIPT, DiskQuota, parse_disk_usage
from app.sandbox.mounts import (
    DEPENDENCIES_MOUNT,
    MEGABYTE,
    SANDBOX_HOME,
    SHELL,
    SYNTHETIC_FILES,
    SYSTEM_PATH,
    TREE_MOUNT,
    MountTable,
    SandboxSpec,
)
from app.sandbox.socket_relay import forward_to_unix_socket, serve_connections
from app.settings.sections.sandbox import SandboxSettings
from app.system import disk_space
from app.system.subprocess import ChildProcess
from app.text.terminal import strip_escape_sequences

__all__ = [
    "CompletedCommand",
    "Sandbox",
    "SandboxLimitError",
    "SandboxSpec",
    "SandboxUnavailableError",
]

MONITOR_INTERVAL_SECONDS = 0.25
THREADS_PER_PROCESS = 8  # RLIMIT_NPROC counts threads. It stops a fork bomb between two polls.
OUTPUT_HEAD_BYTES = 4_000
OUTPUT_TAIL_BYTES = 12_000


@dataclass(frozen=True)
class CompletedCommand:
    command: str
    exit_code: int | None  # None if it was killed at a limit.
    output: str  # Both streams. A long output is truncated in the middle.
    seconds: float
    limit: ResourceLimit | None


class SandboxLimitError(JanitorError):
    def __init__(self, limit: ResourceLimit, settings: SandboxSettings) -> None:
        setting_name = limit if limit == "processes" else f"{limit}_mb"
        unit = "" if limit == "processes" else " MB"
        value = getattr(settings, setting_name)
        super().__init__(
            f"The sandbox was stopped at its {limit} limit of {value:,}{unit}.",
            f"The operator can raise `sandbox.{setting_name}`.",
        )
        self.limit = limit


class Sandbox:
    def __init__(self, settings: SandboxSettings, hidden: Iterable[Path] = ()) -> None:
        """`hidden` are the service's state and key files. They are masked even under /usr."""
        self.settings = settings
        self._mounts = MountTable(settings, hidden)
        self._program = Path(str(files("codex_cli_bin") / "codex-resources" / "bwrap"))
        self.python = self._mounts.python  # The service's interpreter, mounted at its host path.
        self.search_path = self._mounts.search_path

    @property
    def fingerprint(self) -> list[object]:
        """A cache key that changes with a toolchain upgrade or with `setup_env`."""
        programs = (
            shutil.which(name, path=self.search_path) for name in ("python3", "node", "go", "rustc")
        )
        paths = [Path(program) for program in (self.python, *programs) if program]
        modification_times = [(path, path.stat().st_mtime_ns) for path in paths]
        return [self.settings.setup_env, self.search_path, modification_times]

    def has_tool(self, name: str) -> bool:
        """Return whether a configured toolchain provides the program `name`."""
        return any((path / "bin" / name).exists() for path in self.settings.toolchains)

    def find_programs(self, name: str) -> list[Path]:
        """Return each of the host's programs `name` that a sandbox can run, in PATH order."""
        return self._mounts.find_programs(name)

    async def probe(self) -> None:
        """Raise JanitorError if a path or a secret is missing, or the sandbox cannot start."""
        for path in (*self.settings.toolchains, self.settings.ca_bundle):
            if path and not path.exists():
                raise JanitorError(
                    f"The sandbox settings name {path}, which does not exist.",
                    "Correct or remove it.",
                )
        for credential in self.settings.index_credentials:
            credential.get_secret()
        try:
            await self._run_smoke_test()
        except SandboxUnavailableError:
            # AppArmor may allow user namespaces only to the distribution's own bubblewrap.
            system_program = shutil.which("bwrap")
            if not system_program:
                raise
            self._program = Path(system_program)
            await self._run_smoke_test()

    async def _run_smoke_test(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            completed = await self.run(
                "true", SandboxSpec(Path(directory), Path(directory)), timeout=30
            )
        if completed.exit_code != 0:
            raise SandboxUnavailableError(completed.output or "a trivial command did not finish")

    @asynccontextmanager
    async def start(self, argv: Sequence[str], spec: SandboxSpec) -> AsyncIterator[ChildProcess]:
        """Run `argv` with piped streams. On exit, raises SandboxLimitError if it hit a limit."""
        exceeded_limits: list[ResourceLimit] = []
        quota = DiskQuota(
            spec.storage_directory,
            self.settings.disk_mb * MEGABYTE,
            lambda: self._measure_disk_usage(bubblewrap, spec),
        )

        async def monitor_limit(check: Callable[[], Awaitable[ResourceLimit | None]]) -> None:
            while not exceeded_limits:
                await asyncio.sleep(MONITOR_INTERVAL_SECONDS)
                if limit := await check():
                    exceeded_limits.append(limit)
            bubblewrap.kill()

        async def check_disk_limit() -> ResourceLimit | None:
            return "disk" if await quota.is_exceeded() else None

        async with (
            spec.overlays.attach_sandbox() if spec.overlays else nullcontext(),
            self._launch_bubblewrap(argv, spec) as bubblewrap,
            AsyncExitStack() as stack,
        ):
            for listener, path in zip(bubblewrap.listeners, spec.ports.values(), strict=True):
                await stack.enter_async_context(
                    serve_connections(listener, partial(forward_to_unix_socket, path))
                )
            # Each check has its own task, since measuring disk usage can be slow.
            for check in (partial(self._check_process_limits, bubblewrap), check_disk_limit):
                monitor = asyncio.create_task(monitor_limit(check))
                stack.callback(monitor.cancel)
            try:
                yield bubblewrap.process
            except Exception as error:
                if exceeded_limits:
                    raise SandboxLimitError(exceeded_limits[0], self.settings) from error
                raise
        if exceeded_limits:
            raise SandboxLimitError(exceeded_limits[0], self.settings)
        if await quota.is_exceeded():  # A short command can fill the disk between two polls.
            raise SandboxLimitError("disk", self.settings)

    async def run(
        self,
        command: str,
        spec: SandboxSpec,
        *,
        timeout: float,
        full_output: bytearray | None = None,
        wrapped_command: str | None = None,
    ) -> CompletedCommand:
        """Run the shell `command`. `full_output`, if given, receives its untruncated output.

        If `wrapped_command` is given, it runs instead, and `command` is only reported.
        """
        started_at = time.monotonic()
        output = _TruncatedOutput()
        exit_code: int | None = None
        limit: ResourceLimit | None = None
        try:
            argv = [SHELL, "-c", f"exec 2>&1 </dev/null; {wrapped_command or command}"]
            async with (
                disk_space.detect_full_disk(spec.storage_directory),
                self.start(argv, spec) as process,
            ):
                async with asyncio.timeout(timeout):
                    # The shell reports its own syntax errors on stderr, before the redirection.
                    for stream in (process.stdout, process.stderr):
                        while chunk := await stream.read(1 << 16):
                            output.append(chunk)
                            if full_output is not None:
                                full_output += chunk
                            if output.total_bytes > self.settings.output_mb * MEGABYTE:
                                raise SandboxLimitError("output", self.settings)
                    exit_code = await process.wait()
        except TimeoutError:
            limit = "time"
        except SandboxLimitError as error:
            exit_code = None
            limit = error.limit
            output.append(f"\n{error}\n".encode())
        return CompletedCommand(
            command, exit_code, str(output), time.monotonic() - started_at, limit
        )

    def _build_options(self, spec: SandboxSpec) -> list[str]:
        environment = {
            "PATH": self.search_path,
            "HOME": SANDBOX_HOME,
            "USER": "sandbox",
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            **spec.environment,
        }
        options = [*self._mounts.build_arguments(spec), "--chdir", TREE_MOUNT]
        for name, value in environment.items():
            # NUL separates the options, so a NUL in a repository's value could inject options.
            if not name or "=" in name or "\0" in name + value:
                raise JanitorError(
                    f"The environment variable {name!r} cannot be set.", "Correct it under `env`."
                )
            options += ["--setenv", name, value]
        return options

    @asynccontextmanager
    async def _launch_bubblewrap(
        self, argv: Sequence[str], spec: SandboxSpec, extra_options: Sequence[str] = ()
    ) -> AsyncIterator[BubblewrapProcess]:
        options = [*self._build_options(spec), *extra_options]
        namespace = spec.overlays.namespace if spec.overlays else None
        bubblewrap = BubblewrapProcess(self._program, self.python, namespace)
        limits = KernelLimits(
            self.settings.processes * THREADS_PER_PROCESS, self.settings.disk_mb * MEGABYTE
        )
        launch = asyncio.create_task(
            bubblewrap.launch(argv, options, SYNTHETIC_FILES, list(spec.ports), limits)
        )
        # Launch and termination are shielded, since cancelling either would leak processes.
        try:
            await asyncio.shield(launch)
            yield bubblewrap
        finally:
            await asyncio.shield(_terminate_after_launch(bubblewrap, launch))

    async def _check_process_limits(self, bubblewrap: BubblewrapProcess) -> ResourceLimit | None:
        process_count, resident_bytes = await asyncio.to_thread(bubblewrap.measure_usage)
        if process_count > self.settings.processes:
            return "processes"
        if resident_bytes > self.settings.memory_mb * MEGABYTE:
            return "memory"
        if bubblewrap.process.output_byte_count > self.settings.output_mb * MEGABYTE:
            return "output"
        return None

    async def _measure_disk_usage(self, bubblewrap: BubblewrapProcess, spec: SandboxSpec) -> int:
        """Run `du` in a second sandbox, which can read directories regardless of their mode."""
        # Lower directories are shared, so only what was written counts. `du` counts a file once.
        dependencies = spec.overlays.directory if spec.overlays else spec.dependencies
        du_spec = SandboxSpec(
            spec.storage_directory,
            dependencies,
            writable={
                Path(spec.get_mount_source(path)): target for path, target in spec.writable.items()
            },
            environment={"PATH": ":".join(SYSTEM_PATH)},
        )
        directories = [TREE_MOUNT, DEPENDENCIES_MOUNT, *spec.writable.values()]
        argv = ["sh", "-c", DISK_USAGE_SCRIPT, "count", *directories]
        options = ["--cap-add", "CAP_DAC_READ_SEARCH"]
        async with self._launch_bubblewrap(argv, du_spec, options) as du_sandbox:
            file_bytes = parse_disk_usage(await du_sandbox.process.stdout.read())
            return file_bytes + await asyncio.to_thread(bubblewrap.measure_unlinked_bytes)


async def _terminate_after_launch(
    bubblewrap: BubblewrapProcess, launch: asyncio.Task[None]
) -> None:
    await asyncio.wait([launch])
    if not launch.exception():
        await bubblewrap.terminate()


class _TruncatedOutput:
    """Keeps the first OUTPUT_HEAD_BYTES and the last OUTPUT_TAIL_BYTES of a stream."""

    def __init__(self) -> None:
        self.total_bytes = 0
        self._buffer = bytearray()

    def append(self, chunk: bytes) -> None:
        self.total_bytes += len(chunk)
        self._buffer += chunk
        del self._buffer[OUTPUT_HEAD_BYTES:-OUTPUT_TAIL_BYTES]

    def __str__(self) -> str:
        omitted_bytes = self.total_bytes - len(self._buffer)
        if not omitted_bytes:
            return strip_escape_sequences(self._buffer.decode(errors="replace"))
        head = self._buffer[:OUTPUT_HEAD_BYTES].decode(errors="replace")
        tail = self._buffer[OUTPUT_HEAD_BYTES:].decode(errors="replace")
        # A partial line may end or start in the middle of an escape sequence.
        head = head.rpartition("\n")[0] or head
        tail = tail.partition("\n")[2] or tail
        return strip_escape_sequences(f"{head}\n… {omitted_bytes:,} bytes left out …\n{tail}")
