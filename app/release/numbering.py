"""Chooses the next version from past releases, commits, version files and the user's request."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

from app.core.errors import JanitorError
from app.domain.versions import Bump, Version, VersionRequest, VersionTag
from app.release.scheme import PastRelease, VersionScheme
from app.text.markdown import format_code

FIRST_VERSION = Version(0, 1, 0)


class VersionChoice(NamedTuple):
    version: Version
    reason: str


class StatedVersion(NamedTuple):
    path: str
    version: Version
    may_promote: bool = False  # A maintainer replaced a pre-release with this final version.


@dataclass(frozen=True)
class VersionSelector:
    releases: Sequence[PastRelease]  # In ascending order.
    today: date
    is_maintenance: bool = False  # Another branch has released a higher version.

    @property
    def previous(self) -> Version | None:
        return self.releases[-1].version if self.releases else None

    @property
    def scheme(self) -> VersionScheme:
        finals = [release for release in self.releases if not release.version.is_prerelease]
        return VersionScheme(finals or [PastRelease(Version(0))], self.today)

    def apply_version_format(self, version: Version) -> Version:
        """Format a final `version`, from a file or a request, like the earlier releases."""
        has_final_release = any(not release.version.is_prerelease for release in self.releases)
        if version.is_prerelease or not has_final_release:
            return version
        return self.scheme.apply_version_format(version)

    def choose_requested(self, requested: VersionRequest) -> VersionChoice:
        previous = self.previous
        if isinstance(requested, Version):
            if previous and requested <= previous:
                raise JanitorError(
                    f"{requested} is not above the previous release, {previous}.",
                    "Ask for a higher version.",
                )
            return VersionChoice(requested, "This version was requested.")
        if requested == "final":
            if previous is None or not previous.is_prerelease:
                raise JanitorError(
                    "The previous release is no pre-release to promote.", "Ask without `final`."
                )
            return VersionChoice(previous.final, f"The promotion of {previous} was requested.")
        version = self.scheme.get_next_version(requested, keep_patch=True)
        if previous and previous.is_prerelease and version < previous.final:
            # Only the bump that the pre-release series represents promotes it.
            if requested == _get_series_bump(previous):
                version = previous.final
            else:
                version = previous.increment_prerelease()
        return VersionChoice(version, f"A {requested} release was requested.")

    def choose_automatic(self, bump: Bump, reason: str) -> VersionChoice:
        """Choose the version for `bump`. A pre-release is never promoted."""
        previous = self.previous
        if previous is None:
            return VersionChoice(FIRST_VERSION, "This is the first release.")
        scheme = self.scheme
        version = scheme.get_next_version(bump, keep_patch=self.is_maintenance)
        if previous.is_prerelease:
            version = _continue_series(version, previous, previous.increment_prerelease())
            return VersionChoice(
                version, f"{previous} is a pre-release. To promote it, ask for `final`."
            )
        return VersionChoice(
            version, "The project uses calendar versions." if scheme.is_calendar else reason
        )

    def apply_stated_version(
        self, choice: VersionChoice, stated: StatedVersion, *, is_requested: bool
    ) -> VersionChoice:
        """Raise `choice` to a version that a file states and that is not released yet."""
        previous = self.previous
        version = stated.version
        if previous and version <= previous:
            return choice
        if version.is_development:
            version = version.final
        if version.is_prerelease and is_requested and not choice.version.is_prerelease:
            version = choice.version if choice.version >= version.final else version
        elif version.is_prerelease and previous:
            version = _continue_series(choice.version.final, version, version)
        elif previous and choice.version.is_prerelease and not stated.may_promote:
            version = _continue_series(version, choice.version, choice.version)
        is_first_default = previous is None and not is_requested
        starts_series = (
            version.is_prerelease and not choice.version.is_prerelease and not is_requested
        )
        if version > choice.version or is_first_default or starts_series:
            return VersionChoice(
                version, f"{format_code(stated.path)} already says {stated.version}."
            )
        return choice


def get_tagged_versions(style: VersionTag, names: Collection[str]) -> dict[Version, str]:
    """Map each version that is tagged like `style`, on any branch, to its tag.

    An alias such as `v4` is omitted.
    """
    tags = [
        tag for name in names if (tag := VersionTag.parse(name)) and tag.package == style.package
    ]
    return {
        tag.version: tag.name
        for tag in tags
        if len(tag.version.widths) > 1 or len(style.version.widths) == 1
    }


def skip_tagged_versions(
    choice: VersionChoice, tagged_versions: Mapping[Version, str], *, is_exact: bool
) -> VersionChoice:
    """Skip the versions that other branches have released.

    `is_exact` means that the user specified the version, so a conflict is an error.
    """
    version = choice.version
    while version in tagged_versions and not is_exact and (version.patch or version.is_prerelease):
        version = version.increment_prerelease() if version.is_prerelease else version.bump("patch")
    # On a maintenance branch, a new minor or major version could be below another branch's release.
    same_series = {
        other
        for other in tagged_versions
        if other.numbers[:2] == version.numbers[:2] and not other.is_prerelease
    }
    higher_versions = [other for other in same_series if other > version]
    conflict = version if version in tagged_versions else min(higher_versions, default=None)
    if conflict and (conflict == version or not is_exact):
        raise JanitorError(
            f"The tag {format_code(tagged_versions[conflict])} already exists outside this "
            "branch, and a tag is never moved.",
            "Merge it into the branch, or ask for another version with `/janitor release X.Y.Z`.",
        )
    if version == choice.version:
        return choice
    return VersionChoice(
        version, f"{choice.reason} {choice.version} is already tagged on another branch."
    )


def _continue_series(target: Version, series: Version, default: Version) -> Version:
    """Return `default`, or the first pre-release of `target` if the changes outgrow `series`."""
    if target <= series.final:
        return default
    label = series.suffix.rstrip("0123456789")
    return replace(target, suffix=label if label == series.suffix else f"{label}1")


def _get_series_bump(version: Version) -> Bump:
    if version.patch:
        return "patch"
    return "minor" if version.minor else "major"
