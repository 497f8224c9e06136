"""Runs git with a fixed environment, a timeout and bounded output. No other module starts git."""

import asyncio
import os
import re
import signal
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from app.core.errors import JanitorError
from app.system import disk_space
from app.system.subprocess import ChildProcess

MIN_GIT_VERSION = (2, 38)  # The first version with `merge-tree --write-tree`.
GIT_TIMEOUT_SECONDS = 15 * 60
MAX_OUTPUT_BYTES = 128 * 2**20

# These override every .gitattributes, so git converts no content and no file can hide its diff.
VERBATIM_ATTRIBUTES = (
    "* -text -ident !eol !filter !working-tree-encoding !diff !merge !conflict-marker-size\n"
)
# For a checkout: git converts content per .gitattributes, but no file can hide its diff.
CHECKOUT_ATTRIBUTES = "* !diff !merge !conflict-marker-size\n"
# Disables the programs that a repository's configuration could make git run.
NO_HOOKS_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}

_INSTALL_HINT = "Install git {}.{} or later.".format(*MIN_GIT_VERSION)
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_TLS_VARIABLES = (
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "GIT_PROXY_SSL_CAINFO",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
)
_INHERITED_VARIABLES = (
    "PATH",
    "GIT_EXEC_PATH",
    *_PROXY_VARIABLES,
    *map(str.upper, _PROXY_VARIABLES),
    *_TLS_VARIABLES,
)
_ISOLATED_ENVIRONMENT = {
    "HOME": os.devnull,
    "LC_ALL": "C",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "https:http:file",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
}
_DEFAULT_CONFIG = NO_HOOKS_CONFIG | {
    "core.quotePath": "false",
    "core.fsync": "committed",  # Objects and refs are checkpoints. An index is temporary.
    "core.fsyncMethod": "batch",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "120",
}


class GitCommandError(JanitorError):
    """Git exited with an error. `detail` is its complete standard error."""

    def __init__(self, command: str, detail: str) -> None:
        super().__init__(f"`git {command}` failed: {summarize_git_error(detail)}.")
        self.detail = detail


class SizeLimitError(JanitorError):
    """A diff, a file or a set of edits exceeds its size limit."""


@dataclass(frozen=True)
class GitOutput:
    exit_code: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        """The decoded standard output, without its final newline."""
        return self.stdout.decode(errors="replace").removesuffix("\n")

    @property
    def fields(self) -> list[bytes]:
        """The NUL-terminated fields that a command prints with `-z`."""
        return self.stdout.split(b"\0")[:-1]


@dataclass(frozen=True, repr=False)  # `settings` may contain a token.
class GitRunner:
    """A callable that runs git in `directory`, with `settings` as its configuration."""

    directory: Path
    environment: Mapping[str, str]
    settings: Mapping[str, str]

    @classmethod
    def create_isolated(cls, directory: Path) -> GitRunner:
        """Return a runner for a bare repository that ignores user and system configuration."""
        inherited = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        if "SSL_CERT_FILE" in inherited:  # The API client trusts this file, so git must too.
            inherited.setdefault("GIT_SSL_CAINFO", inherited["SSL_CERT_FILE"])
        environment = inherited | _ISOLATED_ENVIRONMENT | {"GIT_DIR": str(directory)}
        return cls(directory, environment, _DEFAULT_CONFIG)

    def with_environment(self, **variables: str | Path) -> GitRunner:
        overrides = {name: str(value) for name, value in variables.items()}
        return replace(self, environment={**self.environment, **overrides})

    def with_config(self, settings: Mapping[str, str]) -> GitRunner:
        return replace(self, settings={**self.settings, **settings})

    def with_worktree(self, tree: Path, index: Path) -> GitRunner:
        runner = self.with_environment(GIT_WORK_TREE=tree, GIT_INDEX_FILE=index)
        return replace(runner, directory=tree)

    def with_alternates(self, *object_directories: Path) -> GitRunner:
        escaped_paths = (
            str(path).replace("\\", "\\\\").replace('"', '\\"') for path in object_directories
        )
        alternates = ":".join(f'"{path}"' for path in escaped_paths)
        return self.with_environment(GIT_ALTERNATE_OBJECT_DIRECTORIES=alternates)

    async def __call__(
        self,
        *arguments: str | bytes,
        stdin: bytes = b"",
        ok: Collection[int] = (0,),
        limit: int = MAX_OUTPUT_BYTES,
        timeout: float = GIT_TIMEOUT_SECONDS,
        inherited_descriptors: Sequence[int] = (),
    ) -> GitOutput:
        """Run git with `arguments`.

        Raises GitCommandError if the exit code is not in `ok`, and SizeLimitError if standard
        output exceeds `limit` bytes. A lock on one of `inherited_descriptors` lasts until git
        exits, even if the service dies first.
        """
        command = os.fsdecode(arguments[0])
        process = await self._start_process(arguments, inherited_descriptors)
        try:
            async with asyncio.timeout(timeout):
                stdout, stderr, _ = await asyncio.gather(
                    _read_stream(process, process.stdout, limit),
                    _read_stream(process, process.stderr, MAX_OUTPUT_BYTES),
                    _write_stream(process.stdin, stdin),
                )
                exit_code = await process.wait()
        except BaseException as error:
            _kill_process_group(process)
            await asyncio.gather(process.stdout.read(), process.stderr.read(), process.wait())
            if isinstance(error, TimeoutError):
                cause = f"`git {command}` took more than {timeout:g} seconds."
                raise JanitorError(cause, "Try again later.") from None
            raise
        finally:
            process.close()
        if len(stdout) > limit:
            raise SizeLimitError(
                f"`git {command}` gave more than the limit of {limit / 2**20:g} MB."
            )
        output = GitOutput(exit_code, stdout, stderr.decode(errors="replace"))
        if exit_code != 0:
            disk_space.raise_if_git_reports_full_disk(output.stderr)
        if exit_code not in ok:
            raise GitCommandError(command, output.stderr or f"exit code {exit_code}")
        return output

    async def _start_process(
        self, arguments: Sequence[str | bytes], descriptors: Sequence[int]
    ) -> ChildProcess:
        environment = {**self.environment, "GIT_CONFIG_COUNT": str(len(self.settings))}
        for index, (key, value) in enumerate(self.settings.items()):
            environment[f"GIT_CONFIG_KEY_{index}"] = key
            environment[f"GIT_CONFIG_VALUE_{index}"] = value
        try:
            return await ChildProcess.start(
                ["git", *arguments], environment, directory=self.directory, descriptors=descriptors
            )
        except FileNotFoundError:
            if not self.directory.is_dir():
                raise JanitorError(f"The directory {self.directory} does not exist.") from None
            raise JanitorError("Git is not installed.", _INSTALL_HINT) from None


async def require_git() -> str:
    """Return git's version. Raises JanitorError if git is missing or older than MIN_GIT_VERSION."""
    output = await GitRunner.create_isolated(Path("/"))("version")
    version = re.search(r"(\d+)\.(\d+)[.\d]*", output.text)
    if not version:
        raise JanitorError("The `git` on PATH does not report its version.", _INSTALL_HINT)
    if (int(version[1]), int(version[2])) < MIN_GIT_VERSION:
        raise JanitorError(
            f"The `git` on PATH is version {version[0]}, which is too old.", _INSTALL_HINT
        )
    return version[0]


def create_repository(
    directory: Path,
    *,
    head: str = "ref: refs/heads/main",
    config: str = "bare = true",
    attributes: str = VERBATIM_ATTRIBUTES,
) -> None:
    """Do the work of `git init` without a process, and restore missing or corrupted files."""
    for name in ("objects/info", "objects/pack", "refs/heads", "info"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    contents = {
        "config": f"[core]\n{config}\n",
        "info/attributes": attributes,
        "HEAD": f"{head}\n",
    }
    for name, text in contents.items():
        file = directory / name
        if not (file.exists() and file.read_bytes() == text.encode()):
            # Replace it atomically, since another process may be creating the same mirror.
            temporary_file = directory / f"draft-{os.getpid()}"
            temporary_file.write_text(text)
            temporary_file.replace(file)


def join_nul_terminated(paths: Collection[bytes]) -> bytes:
    """Format `paths` as the input of `-z --stdin`."""
    return b"".join(path + b"\0" for path in paths)


def summarize_git_error(stderr: str) -> str:
    """Return the first `fatal:` or `error:` line of `stderr`, or else its last line."""
    lines = stderr.strip().splitlines() or ["no reason given"]
    line = next((line for line in lines if line.startswith(("fatal: ", "error: "))), lines[-1])
    return line.removeprefix("fatal: ").removeprefix("error: ").rstrip(". ")[:300]


async def _read_stream(
    process: ChildProcess, stream: asyncio.StreamReader, max_bytes: int
) -> bytes:
    data = bytearray()
    while chunk := await stream.read(2**20):
        data += chunk
        if len(data) > max_bytes:
            _kill_process_group(process)
    return bytes(data)


async def _write_stream(stream: asyncio.StreamWriter, data: bytes) -> None:
    try:
        with suppress(ConnectionError):  # Git stopped reading. Its exit code reports the cause.
            if data and not stream.is_closing():
                stream.write(data)
                await stream.drain()
    finally:
        stream.close()


def _kill_process_group(process: ChildProcess) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
