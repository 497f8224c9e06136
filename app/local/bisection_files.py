"""Reads the test files that `janitor bisect` copies onto each commit."""

from collections.abc import Sequence
from pathlib import Path

from app.core.errors import JanitorError
from app.local.change_workspace import LocalChange
from app.text.markdown import format_code
from app.verification.bisection.runner import BisectionTest
from app.workspace.path_patterns import is_test, is_test_configuration, is_test_side

MAX_FILE_BYTES = 8 * 2**20


async def load_bisection_test(
    change: LocalChange, head: str, arguments: Sequence[str], *, has_test_command: bool
) -> BisectionTest:
    """Return the test that `arguments` name, each as `PATH` or `PATH::NAME`.

    A file is read from the disk, so that it need not be committed, or else from `head`.
    """
    git = change.workspace.git
    tracked_files = await change.workspace.commit_index.list_files(head)
    contents = {}
    selectors = []
    for argument in arguments:
        file_name, separator, test_name = argument.partition("::")
        path = _resolve_path(change.root, file_name)
        if path in tracked_files and not (is_test_side(path) or is_test_configuration(path)):
            raise JanitorError(
                f"{format_code(path)} is not a test, so it cannot be the same on every commit.",
                "Name only test files, their helpers and their data.",
            )
        content = _read_file(change.root / path)
        if content is None:
            content = await git.read_file(head, path)
        if content is None:
            raise JanitorError(
                f"There is no file {format_code(file_name)} in this checkout.",
                "Name a test file, such as `tests/test_cart.py`.",
            )
        contents[path] = content
        if is_test(path):
            selectors.append(f"{path}{separator}{test_name}")
    if contents and not selectors and not has_test_command:
        raise JanitorError(
            f"{format_code(arguments[0])} is not named like a test.",
            "Name a test file too, or give the command that runs it with `--test`.",
        )
    has_test_names = any("::" in selector for selector in selectors)
    # Go and Cargo name a test after its package, so a file selects none of their tests.
    has_files_in_names = not any(path.endswith((".go", ".rs")) for path in contents)
    runs_other_files = change.workspace.commands.test_files is None
    needs_selectors = has_test_names or (has_files_in_names and runs_other_files)
    return BisectionTest(
        files=tuple(filter(is_test, contents)),
        selectors=tuple(selectors) if needs_selectors else (),
        overlay_paths=tuple(contents),
        source=await git.commit_files(head, contents),
    )


def _resolve_path(root: Path, file_name: str) -> str:
    """Return `file_name`, which is relative to the current directory or `root`, from `root`."""
    candidates = [Path(file_name).resolve(), (root / file_name).resolve()]
    paths = [path for path in candidates if path.is_relative_to(root)]
    if not paths:
        raise JanitorError(
            f"{format_code(file_name)} is outside the checkout.",
            "Move it to where the project keeps its tests. It need not be committed.",
        )
    path = next((path for path in paths if path.exists()), paths[0])
    return path.relative_to(root).as_posix()


def _read_file(path: Path) -> bytes | None:
    try:
        if path.is_dir():
            raise JanitorError(f"{format_code(str(path))} is a directory.", "Name its test files.")
        if not path.is_file():
            return None
        if path.stat().st_size > MAX_FILE_BYTES:
            raise JanitorError(
                f"{format_code(str(path))} exceeds {MAX_FILE_BYTES >> 20} MB.",
                "Let the test generate its data.",
            )
        return path.read_bytes()
    except OSError as error:
        raise JanitorError(
            f"{format_code(str(path))} cannot be read ({error.strerror}).", "Check its permissions."
        ) from None
