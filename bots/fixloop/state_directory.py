"""Finds a local run's state directory, and reads and writes the `review-loop` files on disk."""

import hashlib
import os
import tempfile
from pathlib import Path

from app.core.errors import JanitorError
from app.settings.layers import read_file_prefix
from bots.fixloop.config_files import (
    CONFIG_DIRECTORY,
    CONFIG_FILE,
    MAX_FILE_BYTES,
    PROMPTS_FILE,
    ReviewLoopFile,
    SourcedValue,
    parse_files,
)

HISTORY_FILE = "review-loop.md"
GENERATED_MARKER = "<!-- Janitor writes everything below this line anew on each run. -->"


def create_directory_and_read_config(
    checkout_root: Path, state_dir_flag: str | None, codex_home: Path
) -> tuple[Path, dict[str, SourcedValue]]:
    """Create the state directory, and return it with the values from the `review-loop` files.

    The checkout's files take precedence, then those in the state directory, then the user's.
    """
    checkout_files = _read_files(checkout_root / CONFIG_DIRECTORY, CONFIG_FILE, PROMPTS_FILE)
    user_files = _read_files(codex_home, CONFIG_FILE)
    setting: SourcedValue | None
    if state_dir_flag:
        setting = SourcedValue(value=state_dir_flag, source="--state-dir")
        relative_to = Path.cwd()
    else:
        setting = parse_files([*checkout_files, *user_files]).get("state_dir")
        relative_to = checkout_root
    directory = _resolve_directory(setting.value if setting else "auto", checkout_root, relative_to)
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        remedy = f"Correct {setting.source}." if setting else "Choose another with --state-dir."
        raise JanitorError(
            f"The state directory {directory} cannot be written ({error.strerror}).", remedy
        ) from error
    state_files = _read_files(directory, CONFIG_FILE, PROMPTS_FILE)
    return directory, parse_files([*checkout_files, *state_files, *user_files])


def write_history_file(directory: Path, text: str) -> None:
    """Write `text` below GENERATED_MARKER, and keep what is above it. A symlink is replaced."""
    path = directory / HISTORY_FILE
    marker = GENERATED_MARKER.encode()
    preamble = b""
    if path.is_file() and not path.is_symlink():
        preamble = path.read_bytes().partition(marker)[0].rstrip()
    parts = [preamble, marker, text.encode(errors="replace")]
    with tempfile.NamedTemporaryFile(dir=directory, delete=False) as temporary_file:
        temporary_file.write(b"\n\n".join(filter(None, parts)))
    Path(temporary_file.name).replace(path)


def _resolve_directory(value: str, checkout_root: Path, relative_to: Path) -> Path:
    """Resolve `value`, which is `auto`, `repo`, `tmp` or a path."""
    keyword = value.strip().lower()
    config_directory = checkout_root / CONFIG_DIRECTORY
    if keyword == "repo":
        return config_directory
    if keyword == "auto" and config_directory.is_dir() and os.access(config_directory, os.W_OK):
        return config_directory
    if keyword not in ("auto", "tmp"):
        # `Path.expanduser` would raise for an unknown user.
        return relative_to / os.path.expanduser(value)  # noqa: PTH111
    # Prompts are read from this directory, so another user must not be able to prepare it.
    user_directory = Path(tempfile.gettempdir(), f"janitor-{os.getuid()}")
    user_directory.mkdir(mode=0o700, exist_ok=True)
    if user_directory.lstat().st_uid != os.getuid():
        raise JanitorError(
            f"{user_directory} belongs to another user.", "Choose another --state-dir."
        )
    digest = hashlib.sha256(bytes(checkout_root)).hexdigest()[:8]
    return user_directory / f"{checkout_root.name}-{digest}"


def _read_files(directory: Path, *names: str) -> list[ReviewLoopFile]:
    paths = [directory / name for name in names]
    return [
        ReviewLoopFile(str(path), read_file_prefix(path, MAX_FILE_BYTES))
        for path in paths
        if path.is_file()
    ]
