"""Parses test names: `file::suite::test`, plus ` (step N)` and ` (#N)` to keep them unique."""

import re
from collections import defaultdict

from app.domain.test_results import TestRun, TestStatus


def get_numbered_name(identity: str, occurrence: int) -> str:
    return identity if occurrence == 1 else f"{identity} (#{occurrence})"


def get_identity(name: str) -> str:
    """Return `name` without the number that separates tests with one identity."""
    return re.sub(r" \(#\d+\)$", "", name)


def get_file(name: str) -> str:
    return re.sub(r"( \(step \d+\))?( \(#\d+\))?$", "", name, count=1).partition("::")[0]


def strip_test_parameters(name: str) -> str:
    """Return `name` without its parameters."""
    return re.sub(r"(?s)\[.*\](?=( \(step \d+\))?( \(#\d+\))?$)", "", name)


def get_title(name: str) -> str:
    """Return the last part of `name`, as it is written in the test file."""
    return re.sub(r" \(step \d+\)$", "", get_identity(strip_test_parameters(name))).rpartition(
        "::"
    )[2]


def group_by_identity(run: TestRun) -> dict[str, list[TestStatus]]:
    groups = defaultdict(list)
    for name, status in (run.cases or {}).items():
        groups[get_identity(name)].append(status)
    return dict(groups)


def align_duplicates(before: TestRun, after: TestRun) -> TestRun:
    """Renumber the duplicates in `before` so that the two runs can be compared by name.

    Tests with one identity are compared by position. If their count changed, positions have
    shifted, so equal statuses are paired first, which compares the counts.
    """
    cases = dict(before.cases or {})
    new_groups = group_by_identity(after)
    for identity, old_statuses in group_by_identity(before).items():
        new_statuses = new_groups.get(identity, [])
        if len(new_statuses) in (0, len(old_statuses)):
            continue
        cases = {name: status for name, status in cases.items() if get_identity(name) != identity}
        for index, status in _pair_statuses(old_statuses, new_statuses).items():
            cases[get_numbered_name(identity, index + 1)] = status
    return before.replace(cases=cases) if before.cases else before


def _pair_statuses(
    old_statuses: list[TestStatus], new_statuses: list[TestStatus]
) -> dict[int, TestStatus]:
    """Map indexes of `new_statuses` to old statuses. A test that is gone gets a higher index."""
    unpaired = list(old_statuses)
    pairs: dict[int, TestStatus] = {}
    for index, status in enumerate(new_statuses):
        if status in unpaired:
            unpaired.remove(status)
            pairs[index] = status
    # An old failure must not excuse a new one while a test that passed is unaccounted for.
    unpaired.sort(key=lambda status: status != "passed")
    free_indexes = (
        index for index in range(len(new_statuses) + len(old_statuses)) if index not in pairs
    )
    return pairs | dict(zip(free_indexes, unpaired, strict=False))
