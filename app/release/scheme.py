"""Infers a project's numbering scheme from its releases, and computes the next number in it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from app.domain.versions import MIN_YEAR, Bump, Version

SAMPLE_SIZE = 10  # The number of recent releases that the scheme is inferred from.
MIN_CALVER_MAJOR_INCREASE = 10  # A major version that rises by this much was replaced by the year.


class PastRelease(NamedTuple):
    version: Version
    day: date | None = None  # None if its commit is not on the branch.


class VersionScheme:
    def __init__(self, releases: Sequence[PastRelease], today: date) -> None:
        """`releases` are final releases, lowest first. There is at least one."""
        self._today = today
        self._latest = releases[-1].version
        self.is_calendar = _is_calendar(releases, today)
        if self.is_calendar:
            releases = [
                release for release in releases if self._latest.major - release.version.major < 3
            ]
        self._sample = releases[-SAMPLE_SIZE:]

    def get_next_version(self, bump: Bump, *, keep_patch: bool = False) -> Version:
        """Return the version after `bump`.

        With `keep_patch`, a patch bump increments the patch component even if the scheme would
        increment the minor version or the year.
        """
        is_exact_patch = keep_patch and bump == "patch"
        if self.is_calendar and not is_exact_patch:
            version = self._get_next_calendar_version(bump)
        elif bump == "patch" and not is_exact_patch and not self._has_patch_releases():
            version = self._latest.bump("minor")
        else:
            version = self._latest.bump(bump)
        return self.apply_version_format(version)

    def apply_version_format(self, version: Version) -> Version:
        """Format `version` with the component count and zero padding of the earlier releases."""
        versions = [release.version for release in self._sample]
        example = next(
            (past for past in reversed(versions) if not past.patch and not past.revision),
            self._latest,
        )
        count = min(len(example.widths), 3) if example.revision else len(example.widths)
        padded = [(*past.widths, 1, 1, 1) for past in versions]
        return replace(
            version, widths=tuple(max(widths[index] for widths in padded) for index in range(count))
        )

    def _has_patch_releases(self) -> bool:
        if len(self._sample) == 1 and not self.is_calendar:
            return True
        return any(len(release.version.widths) > 2 for release in self._sample)

    def _get_next_calendar_version(self, bump: Bump) -> Version:
        latest = self._latest
        today = self._today
        if len(latest.widths) == 1:  # YYYYMMDD
            return max(Version(int(f"{today:%Y%m%d}")), latest.bump("major"))
        year = today.year if latest.major >= MIN_YEAR else today.year % 100
        if self._has_months() and self._has_days():
            return max(
                Version(year, today.month, today.day),
                replace(latest.final, revision=latest.revision + 1),
            )
        if self._has_months():
            first_patch = min(1, *(release.version.patch for release in self._sample))
            return max(Version(year, today.month, first_patch), latest.bump("patch"))
        first_minor = min(1, *(release.version.minor for release in self._sample))
        is_patch = bump == "patch" and self._has_patch_releases()
        return max(Version(year, first_minor), latest.bump("patch" if is_patch else "minor"))

    def _has_months(self) -> bool:
        """Return whether the second component is a month: zero-padded, or with gaps."""
        versions = [release.version for release in self._sample]
        if not all(1 <= version.minor <= 12 for version in versions):
            return False
        if any(version.widths[1:2] == (2,) for version in versions):
            return True
        matches = {
            version.minor for version, day in self._sample if day and day.month == version.minor
        }
        if len(matches) > 1 and matches == {version.minor for version in versions}:
            return True
        return _has_gaps([version.numbers[:2] for version in versions])

    def _has_days(self) -> bool:
        versions = [release.version for release in self._sample]
        if not all(1 <= version.patch <= 31 for version in versions):
            return False
        return _has_gaps([version.numbers[:3] for version in versions])


def _has_gaps(numbers: Sequence[tuple[int, ...]]) -> bool:
    """Return whether the last component skips values. The first of several entries is exempt."""
    checked = numbers[1:] or numbers
    return any(entry[-1] > 1 and (*entry[:-1], entry[-1] - 1) not in numbers for entry in checked)


def _is_calendar(releases: Sequence[PastRelease], today: date) -> bool:
    latest = releases[-1]
    if latest.version.major >= MIN_YEAR:
        return True
    if (
        len(latest.version.widths) == 1
        or abs(latest.version.major - (latest.day or today).year % 100) > 1
    ):
        return False
    first_days = {version.major: day for version, day in reversed(releases)}
    majors = sorted(first_days)
    if any(major - lower >= MIN_CALVER_MAJOR_INCREASE for lower, major in pairwise(majors)):
        return True
    return all((day := first_days[major]) and day.year % 100 == major for major in majors[-3:])
