"""Towncrier's news fragments. The project's template is code, so it is never rendered."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from fnmatch import fnmatch
from typing import NamedTuple

from app.release.changelogs.model import format_list_item, normalize_text
from app.release.ecosystems.documents import StructuredDocument
from app.release.ecosystems.model import SourceTree, join_path

CONFIG_PATHS = ("towncrier.toml", "pyproject.toml")

_TABLE = ("tool", "towncrier")


class FragmentType(NamedTuple):
    heading: str
    shows_content: bool = True


class NewsFragment(NamedTuple):
    path: str
    section: str
    type_name: str
    issue: str


_DEFAULT_TYPES = {
    "feature": FragmentType("Features"),
    "bugfix": FragmentType("Bugfixes"),
    "doc": FragmentType("Improved Documentation"),
    "removal": FragmentType("Deprecations and Removals"),
    "misc": FragmentType("Misc", shows_content=False),
}


class TowncrierProject:
    def __init__(self, config: StructuredDocument) -> None:
        self._config = config
        self._types = self._read_types()

    @classmethod
    def from_files(cls, files: Mapping[str, str]) -> TowncrierProject | None:
        for path in CONFIG_PATHS:
            if "towncrier" in files.get(path, ""):
                config = StructuredDocument(SourceTree(files), path)
                if config.get(*_TABLE) is not None:
                    return cls(config)
        return None

    @property
    def changelog_path(self) -> str:
        """It contains `{version}` if each release has its own file."""
        return join_path(self._get_option("filename") or "NEWS.rst")

    def find_fragments(self, paths: Collection[str]) -> list[NewsFragment]:
        fragments = (
            self._parse_name(path, section)
            for section, directory in self._get_directories().items()
            for path in paths
            if posixpath.dirname(path) == directory
        )
        return sorted(filter(None, fragments), key=_get_sort_key)

    def render_notes(self, files: Mapping[str, str]) -> str:
        """Return the fragments in `files` as lists under level 3 headings."""
        fragments = self.find_fragments(files)
        blocks = []
        for section in self._get_directories():
            for type_name, fragment_type in self._types.items():
                group = [
                    fragment
                    for fragment in fragments
                    if (fragment.section, fragment.type_name) == (section, type_name)
                ]
                if items := self._format_items(files, group, fragment_type):
                    heading = ": ".join(filter(None, [section, fragment_type.heading]))
                    blocks.append(f"### {heading}\n\n{items}")
        return "\n\n".join(blocks)

    def _format_items(
        self, files: Mapping[str, str], fragments: list[NewsFragment], fragment_type: FragmentType
    ) -> str:
        references_by_text = defaultdict(list)
        for fragment in fragments:
            is_shown = fragment_type.shows_content
            text = normalize_text(files[fragment.path]).strip() if is_shown else ""
            references_by_text[text].append(self._format_issue(fragment.issue))
        items = []
        for text, all_references in references_by_text.items():
            references = ", ".join(filter(None, all_references))
            if text and references:
                # After a code block or a nested list, the references need their own paragraph.
                ends_in_block = re.search(r"\n(?:[ \t]+\S|[-*] |```).*\Z", text)
                items.append(f"{text}{'\n\n' if ends_in_block else ' '}({references})")
            elif text or references:
                items.append(text or references)
        return "\n".join(map(format_list_item, items))

    def _format_issue(self, issue: str) -> str:
        if issue and (issue_format := self._get_option("issue_format")):
            return issue_format.replace("{issue}", issue).replace("{{", "{").replace("}}", "}")
        return f"#{issue}" if issue.isdecimal() else issue

    def _parse_name(self, path: str, section: str) -> NewsFragment | None:
        """Parse a name such as `12.bugfix.rst`, `12.bugfix.1` or `+anything.feature.md`."""
        name = posixpath.basename(path)
        ignored = [
            self._config.get_string(*_TABLE, "ignore", index).lower()
            for index in self._config.get_keys(*_TABLE, "ignore")
        ]
        is_template = path == join_path(self._get_option("template"))
        if is_template or any(fnmatch(name.lower(), pattern) for pattern in ignored):
            return None
        parts = name.split(".")
        for index in reversed(range(1, len(parts))):
            if parts[index] in self._types:
                issue = ".".join(parts[:index])
                is_orphan = issue.startswith(self._get_option("orphan_prefix") or "+")
                return NewsFragment(path, section, parts[index], "" if is_orphan else issue)
        return None

    def _get_directories(self) -> dict[str, str]:
        """Map each section's name to the directory of its fragments."""
        sections = {
            self._get_option("section", index, "name"): self._get_option("section", index, "path")
            for index in self._config.get_keys(*_TABLE, "section")
        }
        package = self._get_option("package") or self._config.get_string("project", "name")
        directories = {}
        for name, path in (sections or {"": ""}).items():
            if base := self._get_option("directory"):
                directories[name] = join_path(base, path)
            else:
                package_directory = join_path(self._get_option("package_dir"), package)
                directories[name] = join_path(package_directory, path, "newsfragments")
        return directories

    def _read_types(self) -> dict[str, FragmentType]:
        types = {}
        for table in ("fragment", "type"):
            keys = self._config.get_keys(*_TABLE, table)
            for key in sorted(keys, key=str) if table == "fragment" else keys:
                heading = self._get_option(table, key, "name") or str(key).capitalize()
                default_name = key if isinstance(key, str) else heading.lower()
                name = self._get_option(table, key, "directory") or default_name
                shows_content = self._config.get(*_TABLE, table, key, "showcontent") is not False
                types[name] = FragmentType(heading, shows_content)
        return types or _DEFAULT_TYPES

    def _get_option(self, *keys: str | int) -> str:
        return self._config.get_string(*_TABLE, *keys)


def _get_sort_key(fragment: NewsFragment) -> tuple[bool, int, str, str]:
    """Sort by issue number, with the fragments that have none last."""
    return not fragment.issue, len(fragment.issue), fragment.issue, fragment.path
