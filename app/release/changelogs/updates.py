"""Decides which changelogs a release changes, and where its notes come from."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from app.domain.versions import Version
from app.release.changelogs import changesets, release_files, sphinx
from app.release.changelogs.document import Changelog
from app.release.changelogs.model import ChangelogUpdate, ReleaseEntry
from app.release.changelogs.selection import (
    YEAR,
    find_changelog_copies,
    find_changelog_paths,
    select_changelog,
)
from app.release.changelogs.towncrier import CONFIG_PATHS, TowncrierProject
from app.release.ecosystems.model import Package, join_path


def list_unloaded_changelog_paths(
    paths: Collection[str], loaded: Mapping[str, str], package_directories: Collection[str]
) -> list[str]:
    """Return the `paths` of changelogs and fragments that are not in `loaded`.

    Changelogs and settings name the fragments, so call this repeatedly until it returns nothing.
    """
    documents = find_changelog_paths(paths)
    needed = [*documents, *CONFIG_PATHS, *release_files.list_files_to_read(paths)]
    needed += [path for path in paths if re.fullmatch(changesets.FILES, path)]
    in_packages = [path for path in paths if posixpath.dirname(path) in package_directories]
    for directory in package_directories:
        needed += find_changelog_paths(in_packages, directory)
    for path in documents:
        needed += sphinx.find_fragment_paths(paths, path, loaded.get(path, ""))
    if towncrier := TowncrierProject.from_files(loaded):
        needed.append(towncrier.changelog_path)
        needed += [fragment.path for fragment in towncrier.find_fragments(paths)]
    return sorted({path for path in needed if path in paths and path not in loaded})


class ChangelogSet:
    """All the changelogs and fragments of a repository."""

    def __init__(
        self, files: Mapping[str, str], packages: Sequence[Package], released: Sequence[Version]
    ) -> None:
        self._files = files
        self._packages = packages
        self._released = released
        self._towncrier = TowncrierProject.from_files(files)
        self.changesets = changesets.read_changesets(files, [package.name for package in packages])
        self.main_path = self._select_main_path()

    def update(self, entry: ReleaseEntry) -> ChangelogUpdate:
        """Return the edits that record `entry`. They are empty once they have been applied."""
        main_update = self._update_main_changelogs(entry)
        file_entry = replace(entry, generated_notes=main_update.notes or entry.generated_notes)
        updates = [
            main_update,
            self._update_release_files(file_entry),
            self._update_package_changelogs(entry),
        ]
        edits = {path: text for update in updates for path, text in update.edits.items()}
        edits |= changesets.build_changeset_release_edits(
            self._files, self.changesets, entry.version
        )
        return ChangelogUpdate(
            {path: text for path, text in edits.items() if text != self._files.get(path)},
            next((update.notes for update in updates if update.notes), ""),
        )

    def _select_main_path(self) -> str | None:
        if self._towncrier and self._towncrier.changelog_path in self._files:
            return self._towncrier.changelog_path
        path = select_changelog(self._files, self._released)
        directories = {package.directory for package in self._packages}
        if path is None and len(directories) == 1:
            return select_changelog(self._files, self._released, directories.pop())
        return path

    def _update_main_changelogs(self, entry: ReleaseEntry) -> ChangelogUpdate:
        path = self.main_path
        if path and sphinx.has_directives(self._files[path]):
            return sphinx.build_changelog_update(self._files, path, entry)
        names = [package.name for package in self._packages]
        fragment_notes = changesets.render_notes(self.changesets, names, entry.version)
        fragment_paths = []
        if self._towncrier and path == self._towncrier.changelog_path:
            fragment_notes = self._towncrier.render_notes(self._files)
            fragment_paths = [file.path for file in self._towncrier.find_fragments(self._files)]
        if path is None:
            return ChangelogUpdate(notes=fragment_notes)
        changelog = self._open(path, entry, fragment_notes)
        edits: dict[str, str | None] = {}
        if not changelog.is_released:  # Later fragments belong to the next release.
            edits |= dict.fromkeys(fragment_paths)
        edits |= self._add_entry(path, changelog, entry)
        copies = find_changelog_copies(self._files, path, entry.previous) if entry.previous else []
        copy_entry = replace(entry, generated_notes=changelog.notes or entry.generated_notes)
        for copy_path in copies:
            edits |= self._add_entry(copy_path, self._open(copy_path, entry), copy_entry)
        return ChangelogUpdate(edits, changelog.notes)

    def _update_release_files(self, entry: ReleaseEntry) -> ChangelogUpdate:
        if not (self._towncrier and "{version}" in self._towncrier.changelog_path):
            return release_files.build_release_file_update(self._files, self._released, entry)
        notes = self._towncrier.render_notes(self._files)
        update = release_files.build_release_file_update(self._files, self._released, entry, notes)
        if all(text == self._files.get(path) for path, text in update.edits.items()):
            return update
        fragment_paths = [file.path for file in self._towncrier.find_fragments(self._files)]
        return replace(update, edits={**update.edits, **dict.fromkeys(fragment_paths)})

    def _add_entry(self, path: str, changelog: Changelog, entry: ReleaseEntry) -> dict[str, str]:
        """Add the section to `path`, or to this year's file if `path` is that of a past year."""
        directory, name = posixpath.split(path)
        year = str(entry.day.year)
        current_path = posixpath.join(directory, re.sub(YEAR, year, name))
        if current_path == path or changelog.has_section:
            return {path: changelog.render_with_entry(entry)}
        if current_path in self._files:
            return {current_path: self._open(current_path, entry).render_with_entry(entry)}
        preamble = re.sub(YEAR, year, changelog.preamble)
        return {current_path: preamble + changelog.format_section(entry) + "\n"}

    def _update_package_changelogs(self, entry: ReleaseEntry) -> ChangelogUpdate:
        """Record the notes that maintainers wrote for single packages of a workspace."""
        edits = {}
        notes = []
        for package in {package.directory: package for package in self._packages}.values():
            path = select_changelog(self._files, [], package.directory)
            if self.main_path and (path == self.main_path or not package.directory):
                continue
            fragment_notes = changesets.render_notes(self.changesets, [package.name], entry.version)
            if path:
                changelog = self._open(path, entry, fragment_notes)
                if changelog.notes:
                    edits[path] = changelog.render_with_entry(entry)
                    notes.append(f"## {package.name}\n\n{changelog.notes}")
            elif fragment_notes and changesets.writes_changelogs(self._files):
                path = join_path(package.directory, "CHANGELOG.md")
                title = self._files.get(path, f"# {package.name}").rstrip()
                edits[path] = f"{title}\n\n## {entry.version}\n\n{fragment_notes}\n"
        return ChangelogUpdate(edits, "\n\n".join(notes))

    def _open(self, path: str, entry: ReleaseEntry, fragment_notes: str = "") -> Changelog:
        return Changelog(self._files[path], entry.previous, entry.version, path, fragment_notes)
