"""Converts paths between git's bytes and the text that prompts, JSON and the database need."""

import posixpath
import re

_ESCAPE = re.compile(rb"\\x(5c|[89a-f][0-9a-f])")
_IGNORED_BY_MACOS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_GIT_DIRECTORY = re.compile(r"(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])", re.IGNORECASE)


def decode_path(path: bytes) -> str:
    """Return `path` as text. A non-UTF-8 byte becomes `\\xe9`, which `encode_path` reverses."""
    if path.find(b"\\") < 0:  # The common case needs no regular expression.
        return path.decode(errors="backslashreplace")
    return _ESCAPE.sub(rb"\\x5cx\1", path).decode(errors="backslashreplace")


def encode_path(path: str) -> bytes:
    return _ESCAPE.sub(lambda match: bytes([int(match[1], 16)]), path.encode(errors="replace"))


def normalize_repository_path(path: str) -> str:
    """Convert an agent's `path` to one relative to the repository's root."""
    return posixpath.normpath(path.strip().removeprefix("/repo/"))


def is_safe_path(path: bytes) -> bool:
    """Return whether `path` is inside a checkout and outside its `.git`, on every platform."""
    text = _IGNORED_BY_MACOS.sub("", decode_path(path))
    return (
        "\0" not in text
        and not {"", ".", ".."} & set(text.split("/"))
        and not _GIT_DIRECTORY.search(text)
    )


def list_parent_directories(path: bytes) -> list[bytes]:
    """Return the ancestor directories of `path`, outermost first."""
    return [path[: slash.start()] for slash in re.finditer(b"/", path)]
