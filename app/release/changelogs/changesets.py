"""Changesets: files in `.changeset/` that each give packages a bump and a note."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from app.domain.versions import BUMPS, Bump, Version
from app.release.changelogs.model import format_list_item, normalize_text
from app.release.ecosystems.documents import StructuredDocument
from app.release.ecosystems.model import SourceTree

FILES = r"\.changeset/(?:(?!(?i:readme)\.md)[^/]+\.md|config\.json|pre\.json)"
CONFIG_PATH = ".changeset/config.json"

_PRERELEASE_STATE_PATH = ".changeset/pre.json"
_FRONT_MATTER = re.compile(r"(?s)\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.MULTILINE)
_BUMP_LINE = re.compile(
    r"""(?m)^[ \t]*["']?([^\s"':]+)["']?[ \t]*:[ \t]*["']?(major|minor|patch|none)\b.*\n"""
)


class Changeset(NamedTuple):
    path: str
    bumps: Mapping[str, str]  # By package name.
    summary: str
    is_prereleased: bool  # A pre-release has listed it. The final release lists it again.

    @property
    def identifier(self) -> str:
        return self.path.removeprefix(".changeset/").removesuffix(".md")


def read_changesets(files: Mapping[str, str], package_names: Collection[str]) -> list[Changeset]:
    """Return the changesets that name one of `package_names`, or no package at all."""
    if CONFIG_PATH not in files:
        return []
    prereleased = _get_prereleased_identifiers(files)
    changesets = []
    for path in sorted(SourceTree(files).find(FILES)):
        match = _FRONT_MATTER.fullmatch(normalize_text(files[path]))
        if match is None:
            continue
        bumps = dict(_BUMP_LINE.findall(match[1]))
        own_bumps = {name: bump for name, bump in bumps.items() if name in package_names}
        if own_bumps or not bumps:
            changeset = Changeset(path, own_bumps, match[2].strip(), is_prereleased=False)
            is_prereleased = changeset.identifier in prereleased
            changesets.append(changeset._replace(is_prereleased=is_prereleased))
    return changesets


def get_highest_bump(changesets: Sequence[Changeset]) -> Bump | None:
    bumps = [
        bump
        for changeset in changesets
        for bump in changeset.bumps.values()
        if bump in BUMPS and not changeset.is_prereleased
    ]
    return max(bumps, key=BUMPS.index, default=None)


def render_notes(
    changesets: Sequence[Changeset], package_names: Collection[str], version: Version
) -> str:
    """Return the notes for `package_names`, each under the highest bump that it gives them."""
    items: dict[str, list[str]] = {bump: [] for bump in reversed(BUMPS)}
    for changeset in changesets:
        bumps = [bump for name, bump in changeset.bumps.items() if name in package_names]
        highest = next((bump for bump in items if bump in bumps), None)
        is_repeated = changeset.is_prereleased and version.is_prerelease
        if highest and changeset.summary and not is_repeated:
            items[highest].append(format_list_item(changeset.summary))
    return "\n\n".join(
        f"### {bump.capitalize()} Changes\n\n{'\n'.join(lines)}"
        for bump, lines in items.items()
        if lines
    )


def build_changeset_release_edits(
    files: Mapping[str, str], changesets: Sequence[Changeset], version: Version
) -> dict[str, str | None]:
    """Return the edits that mark `changesets` as released. None deletes a file."""
    has_state = _PRERELEASE_STATE_PATH in files
    if has_state and version.is_prerelease:
        state = StructuredDocument(SourceTree(files), _PRERELEASE_STATE_PATH)
        identifiers = {changeset.identifier for changeset in changesets}
        recorded = sorted(identifiers | _get_prereleased_identifiers(files))
        content = {key: state.get(key) for key in state.get_keys()} | {"changesets": recorded}
        return {_PRERELEASE_STATE_PATH: json.dumps(content, indent=2) + "\n"}
    edits: dict[str, str | None] = {_PRERELEASE_STATE_PATH: None} if has_state else {}
    for changeset in changesets:
        edits[changeset.path] = _remove_bumps(files[changeset.path], changeset.bumps)
    return edits


def writes_changelogs(files: Mapping[str, str]) -> bool:
    return StructuredDocument(SourceTree(files), CONFIG_PATH).get("changelog") is not False


def _remove_bumps(text: str, package_names: Collection[str]) -> str | None:
    """Return the changeset for the packages that are released separately, or None."""
    remaining = _BUMP_LINE.sub(lambda line: "" if line[1] in package_names else line[0], text)
    front_matter = _FRONT_MATTER.fullmatch(normalize_text(remaining))
    return remaining if front_matter and _BUMP_LINE.search(front_matter[1]) else None


def _get_prereleased_identifiers(files: Mapping[str, str]) -> set[str]:
    state = StructuredDocument(SourceTree(files), _PRERELEASE_STATE_PATH)
    return {state.get_string("changesets", index) for index in state.get_keys("changesets")}
