"""The next release of a branch: its tag, its notes, and the files that change for it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from app.domain.versions import BUMPS, Bump, Version, VersionRequest, VersionTag
from app.release.changelogs import changesets
from app.release.changelogs.document import get_first_heading_version
from app.release.changelogs.model import ReleaseEntry
from app.release.changelogs.updates import ChangelogSet
from app.release.commits import (
    LoggedCommit,
    ReleaseChange,
    are_conventional,
    extract_changes,
    get_required_bump,
)
from app.release.ecosystems import go
from app.release.ecosystems.model import Package
from app.release.notes import render_release_notes
from app.release.numbering import (
    FIRST_VERSION,
    StatedVersion,
    VersionSelector,
    get_tagged_versions,
    skip_tagged_versions,
)
from app.release.packages import build_version_edits, select_versioned_packages
from app.release.release_metadata import replace_release_tag_and_date
from app.release.scheme import PastRelease
from app.release.version_copies import LineTemplate, build_version_copy_edits
from app.text.markdown import format_code

DEFAULT_TAG_STYLE = VersionTag(FIRST_VERSION, "v", "v0.1.0")


@dataclass(frozen=True)
class UnreleasedHistory:
    """A branch's commits and files since its previous release."""

    previous: VersionTag | None = None  # It need not be reachable from the branch.
    commits: Sequence[LoggedCommit] = ()  # Since `base`, newest first.
    tags: Collection[str] = ()  # All of the repository's tags, on any branch.
    files: Mapping[str, str] = field(default_factory=dict)  # Manifests, lock files and changelogs.
    base: str | None = None  # The branch's commit that corresponds to `previous`.
    releases: Sequence[PastRelease] = ()  # Up to `previous`, in ascending order.
    version_copies: Mapping[str, Collection[LineTemplate]] = field(default_factory=dict)
    unchanged_manifests: Collection[str] = ()  # Of the crates that keep their versions.
    # These two are read only if `previous` is a pre-release.
    commits_since_final: Sequence[LoggedCommit] = ()
    previous_stated_versions: Collection[Version] = ()  # The manifests' versions at `base`.


@dataclass(frozen=True)
class ReleasePlan:
    reason: str  # Why this version was chosen, or why there is no release.
    tag: str | None = None
    notes: str = ""
    edits: Mapping[str, str | None] = field(default_factory=dict)  # None deletes the file.
    changes: Sequence[ReleaseChange] = ()
    is_bump_guessed: bool = False  # The bump is a default, so the agent may propose one.


def plan_release(
    unreleased: UnreleasedHistory,
    today: date,
    requested: VersionRequest | None = None,
    proposed_bump: Bump | None = None,
) -> ReleasePlan:
    """Plan the next release.

    `requested` is the user's version or bump, and takes precedence. `proposed_bump` is the agent's,
    and applies only if the commit messages do not determine the bump.
    """
    previous = unreleased.previous.version if unreleased.previous else None
    packages = select_versioned_packages(unreleased.files, previous, unreleased.unchanged_manifests)
    if not unreleased.commits and not (requested and previous and previous.is_prerelease):
        since = f"since {format_code(unreleased.previous.name)}" if unreleased.previous else "yet"
        return ReleasePlan(f"There are no commits {since}.")
    changes = extract_changes(unreleased.commits)
    style = unreleased.previous or DEFAULT_TAG_STYLE
    tagged_versions = get_tagged_versions(style, unreleased.tags)
    selector = _create_version_selector(unreleased, tagged_versions, today)
    released_versions = [release.version for release in selector.releases]
    changelogs = ChangelogSet(unreleased.files, packages, released_versions)
    stated_versions = _get_stated_versions(unreleased, packages, changelogs.main_path)

    bump = get_required_bump(changes, is_stable=bool(previous and previous.major))
    is_guess = False
    if requested:
        choice = selector.choose_requested(requested)
    elif changeset_bump := _get_changeset_bump(unreleased, packages, changelogs):
        reason = f"The changesets call for a {changeset_bump} release."
        choice = selector.choose_automatic(changeset_bump, reason)
    elif bump is None:
        return ReleasePlan(
            "What is unreleased is only documentation and chores, or has been reverted.",
            changes=changes,
        )
    elif previous is None or are_conventional(changes):
        choice = selector.choose_automatic(bump, f"The commits call for a {bump} release.")
    else:
        is_guess = not previous.is_prerelease and not selector.scheme.is_calendar
        bump = max(bump, _cap_bump(proposed_bump or bump, previous), key=BUMPS.index)
        source = "the agent proposed" if proposed_bump else "the default is"
        choice = selector.choose_automatic(
            bump, f"The commits are not Conventional Commits; {source} a {bump}."
        )
    is_exact = isinstance(requested, Version) or requested == "final"
    if stated_versions and not is_exact:
        stated = _select_stated_version(stated_versions, previous)
        choice = selector.apply_stated_version(choice, stated, is_requested=bool(requested))
        is_guess = is_guess and choice.version != stated.version.final

    choice = skip_tagged_versions(choice, tagged_versions, is_exact=is_exact)
    version = selector.apply_version_format(choice.version)
    tag = VersionTag(version, style.prefix, style.format_name(version))
    go.check_module_path(unreleased.files, tag, previous)
    if unreleased.commits_since_final and not tag.version.is_prerelease:
        changes = extract_changes(unreleased.commits_since_final)
    notes = render_release_notes(changes)
    entry = ReleaseEntry(
        tag.version, tag.name, today, notes, previous, style.name if previous else ""
    )
    update = changelogs.update(entry)
    edits = {**_build_version_edits(unreleased, packages, entry), **update.edits}
    return ReleasePlan(choice.reason, tag.name, update.notes or notes, edits, changes, is_guess)


def _get_changeset_bump(
    unreleased: UnreleasedHistory, packages: Sequence[Package], changelogs: ChangelogSet
) -> Bump | None:
    """Return the bump that changesets state. It takes precedence over the commit messages."""
    bump = changesets.get_highest_bump(changelogs.changesets)
    if bump or changesets.CONFIG_PATH not in unreleased.files or not unreleased.previous:
        return bump
    # Consumed changesets have left their version in the manifests, which raise this bump.
    previous = unreleased.previous.version
    is_prepared = any(package.version and package.version > previous for package in packages)
    return "patch" if is_prepared else None


def _build_version_edits(
    unreleased: UnreleasedHistory, packages: Sequence[Package], entry: ReleaseEntry
) -> dict[str, str]:
    files = unreleased.files
    edits = build_version_edits(files, packages, entry.version, entry.previous)
    released = [release.version for release in unreleased.releases]
    finals = [version for version in released if not version.is_prerelease]
    stated = [package.version for package in packages if package.version]
    old_versions = [*finals[-1:], *released[-1:], *stated]
    edits |= build_version_copy_edits(
        {**files, **edits}, unreleased.version_copies, old_versions, entry.version
    )
    return {
        path: replace_release_tag_and_date(path, files[path], text, entry.tag, entry.day)
        for path, text in edits.items()
    }


def _get_stated_versions(
    unreleased: UnreleasedHistory, packages: Sequence[Package], changelog_path: str | None
) -> list[StatedVersion]:
    """Return what the manifests, the Go module path and the changelog state, in that order."""
    stated = []
    for package in packages:
        if package.location and (version := package.version):
            is_edited = (
                not version.is_development and version not in unreleased.previous_stated_versions
            )
            stated.append(StatedVersion(package.location.path, version, may_promote=is_edited))
    if version := go.get_module_version(unreleased.files):
        stated.append(StatedVersion("go.mod", version))
    if changelog_path and (version := get_first_heading_version(unreleased.files[changelog_path])):
        stated.append(StatedVersion(changelog_path, version))
    return stated


def _select_stated_version(
    stated_versions: Sequence[StatedVersion], previous: Version | None
) -> StatedVersion:
    """Return the first that is not released yet, so that a manifest outranks the changelog."""
    unreleased = (
        stated for stated in stated_versions if previous is None or stated.version > previous
    )
    return next(unreleased, stated_versions[0])


def _create_version_selector(
    unreleased: UnreleasedHistory, tagged_versions: Collection[Version], today: date
) -> VersionSelector:
    if unreleased.previous is None:
        return VersionSelector([], today)
    previous = unreleased.previous.version
    is_maintenance = any(
        version > previous and not version.is_prerelease for version in tagged_versions
    )
    return VersionSelector(unreleased.releases or [PastRelease(previous)], today, is_maintenance)


def _cap_bump(bump: Bump, previous: Version) -> Bump:
    """Limit a major bump to minor before 1.0, which only a user may request."""
    return "minor" if bump == "major" and not previous.major else bump
