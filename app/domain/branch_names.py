"""Names of Janitor's branches: how they are recognised, and how an unused one is chosen."""

import re
from collections.abc import Collection, Iterator
from itertools import count

from app.core.proposal import BRANCH_PREFIX, RELEASE_BRANCH_PREFIX

BRANCH_ROOT = BRANCH_PREFIX.removesuffix("/")
LIVE_CHECK_PREFIX = "doctor-"
# If a branch is named `janitor`, git allows nothing under `janitor/`, so `janitor-2/` is used.
_OWN_PREFIX = re.compile(rf"{BRANCH_ROOT}(?:-[0-9]+)?/")


def is_own_branch(branch: str) -> bool:
    """Return whether `branch` is under one of the prefixes that Janitor delivers to."""
    return _OWN_PREFIX.match(branch) is not None


def is_release_branch(branch: str) -> bool:
    """Return whether `branch` is named like a release preparation."""
    return is_own_branch(branch) and branch.partition("/")[2].startswith(
        RELEASE_BRANCH_PREFIX.removeprefix(BRANCH_PREFIX)
    )


def is_live_check_branch(branch: str) -> bool:
    """Return whether `branch` is named like those of `janitor doctor --live`."""
    return is_own_branch(branch) and branch.partition("/")[2].startswith(LIVE_CHECK_PREFIX)


def has_directory_conflict(branch: str, existing_branches: Collection[str]) -> bool:
    """Return whether git would need one ref path as both a file and a directory."""
    return any(
        branch.startswith(f"{other}/") or other.startswith(f"{branch}/")
        for other in existing_branches
    )


def choose_branch_name(preferred: str, existing_branches: Collection[str]) -> str:
    """Return `preferred`, a name under BRANCH_PREFIX, or the nearest name that git can create."""
    root = next(name for name in _generate_names(BRANCH_ROOT) if name not in existing_branches)
    leaf = preferred.removeprefix(BRANCH_PREFIX).replace("/", "-")
    return next(
        name
        for name in _generate_names(f"{root}/{leaf}")
        if name not in existing_branches and not has_directory_conflict(name, existing_branches)
    )


def _generate_names(stem: str) -> Iterator[str]:
    yield stem
    for number in count(2):
        yield f"{stem}-{number}"
