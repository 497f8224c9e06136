"""Files in an agent's worktree that are excluded from the commit."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping

from app.core.model import Model

MAX_FILES_PER_GROUP = 10  # A larger group is reported as its directory.


class Exclusion(Model):
    path: str  # Ends in "/" for a group of files.
    reason: str
    file_count: int = 1


def group_exclusions(reasons: Mapping[str, str]) -> tuple[Exclusion, ...]:
    """Convert `reasons`, keyed by path, so that a directory of build output is a single entry."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path, reason in sorted(reasons.items()):
        groups[path.partition("/")[0], reason].append(path)
    exclusions = []
    for (_, reason), paths in groups.items():
        if len(paths) > MAX_FILES_PER_GROUP:
            directory = f"{posixpath.commonpath(paths)}/"
            exclusions.append(Exclusion(path=directory, reason=reason, file_count=len(paths)))
        else:
            exclusions.extend(Exclusion(path=path, reason=reason) for path in paths)
    return tuple(exclusions)
