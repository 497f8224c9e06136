"""Finds where a commit's source code names a file."""

from collections.abc import Collection

from app.core.paths import decode_path, encode_path
from app.git.repository import GitRepository
from app.workspace.path_patterns import is_code


async def find_mentioning_files(
    git: GitRepository, commit: str, words: Collection[str]
) -> list[str]:
    """Return the source files of `commit` that contain any of `words` as a whole word."""
    patterns = b"\n".join(encode_path(word) for word in words if word and "\n" not in word)
    if not patterns:
        return []
    options = ("-z", "--files-with-matches", "-I", "--fixed-strings", "--word-regexp", "-f", "-")
    output = await git.run("grep", *options, commit, "--", stdin=patterns, ok=(0, 1))
    paths = (decode_path(field).partition(":")[2] for field in output.fields)
    return [path for path in paths if is_code(path)]
