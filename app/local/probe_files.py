"""Finds the files that a probe's command names and that the base commit lacks."""

import re
from pathlib import Path

from app.core.errors import JanitorError
from app.domain.evidence import Probe
from app.local.change_workspace import LocalChange
from app.workspace.commit_index import MAX_TEXT_BYTES
from app.workspace.path_patterns import is_code

PATH_WORD = re.compile(r"[\w./@+-]+")


async def load_probe(change: LocalChange, command: str) -> Probe:
    """Return `command` with its scripts, from the head commit or else from the disk.

    A script outside the checkout runs from the repository's root, so that it can import the code.
    """
    index = change.workspace.commit_index
    base_files = await index.list_files(change.base)
    head_files = await index.list_files(change.head)
    files = {}
    paths_by_word = {}
    for word in dict.fromkeys(PATH_WORD.findall(command)):
        local_path = (change.root / word).resolve()
        is_inside = local_path.is_relative_to(change.root)
        path = str(local_path.relative_to(change.root)) if is_inside else local_path.name
        if is_inside and path in base_files:
            continue
        if is_inside and path in head_files:
            files[path] = await index.read_text(change.head, path)
        elif _is_script(local_path) and "node_modules" not in local_path.parts:
            if path in base_files or path in head_files:
                raise JanitorError(
                    f"The probe {word} has the name of the repository's own {path}.", "Rename it."
                )
            files[path] = _read_script(local_path)
        else:
            continue
        if not is_inside or word.startswith("/"):
            paths_by_word[word] = f"./{path}"
    command = PATH_WORD.sub(lambda match: paths_by_word.get(match[0], match[0]), command)
    return Probe(command=command, files=files)


def _is_script(path: Path) -> bool:
    return is_code(path.name) and len(path.name) < 256 and path.is_file()


def _read_script(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise JanitorError(
                f"The probe {path} exceeds {MAX_TEXT_BYTES:,} bytes.",
                "Generate its inputs instead.",
            )
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise JanitorError(
            f"The probe {path} cannot be read ({error.strerror}).", "Check its permissions."
        ) from None
