"""Gathers a job's conventions from the target branch, the settings and the learned rules."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from app.core.instructions import Instructions, list_path_instructions
from app.core.paths import encode_path
from app.domain.context import convention_files
from app.domain.context.conventions import Convention, ConventionScope
from app.domain.records.learned_rules import LearnedRules
from app.git.linked_tree import read_blobs, read_linked_tree
from app.git.repository import GitRepository
from app.settings.sections.patterns import compile_path_matcher

MAX_CONVENTION_FILES = 300
MAX_FILE_BYTES = 1_000_000  # A larger file is not read.
MAX_FILE_CHARACTERS = 32_000
MAX_IMPORT_DEPTH = 5
MAX_PROMPT_CHARACTERS = 48_000  # For all conventions in a prompt.
SETTINGS_SOURCE = "Janitor's settings"
LEARNED_RULES_SOURCE = "rules that maintainers told Janitor to remember"


@dataclass(frozen=True)
class ConventionGroup:
    """The conventions that have one scope."""

    scope: ConventionScope
    sources: tuple[str, ...]
    text: str


class ConventionFileReader:
    """Reads the convention files of one commit, and the files that they import."""

    def __init__(self, git: GitRepository, commit: str) -> None:
        self.unread_paths: list[str] = []  # The files beyond a limit.
        self._git = git
        self._commit = commit
        self._read_count = 0

    async def read_conventions(self) -> list[Convention]:
        self._tree = await read_linked_tree(self._git, self._commit)
        self._entries = await self._git.list_entries(self._commit)
        texts = await self._read_texts(convention_files.find_convention_files(self._tree))
        conventions = []
        for path, file_text in texts.items():
            scope, text = convention_files.parse_convention_file(path, file_text)
            conventions += await self._follow_imports(scope, path, text)
        return conventions

    async def _follow_imports(
        self, scope: ConventionScope, path: str, text: str
    ) -> list[Convention]:
        texts = {path: text}
        newest_texts = dict(texts)
        for _ in range(MAX_IMPORT_DEPTH):
            targets = dict.fromkeys(
                self._tree.resolve(imported_path).target
                for source, source_text in newest_texts.items()
                for imported_path in convention_files.list_imports(source, source_text)
            )
            newest_texts = await self._read_texts(
                target for target in targets if target and target not in texts
            )
            texts |= newest_texts
        return [
            Convention(
                scope,
                source,
                source_text[:MAX_FILE_CHARACTERS],
                is_truncated=len(source_text) > MAX_FILE_CHARACTERS,
            )
            for source, source_text in texts.items()
            if not convention_files.has_only_imports(source_text)
        ]

    async def _read_texts(self, paths: Iterable[str]) -> dict[str, str]:
        """Return the text of each of `paths` that is a file, or a symlink to one."""
        entries = {}
        for path in paths:
            target = self._tree.resolve(path).target
            entry = self._entries.get(encode_path(target)) if target else None
            if entry is None or not entry.size:
                continue
            if entry.size > MAX_FILE_BYTES or self._read_count == MAX_CONVENTION_FILES:
                self.unread_paths.append(path)
            else:
                self._read_count += 1
                entries[path] = entry
        contents = await read_blobs(self._git, entries.values())
        return dict(zip(entries, map(convention_files.decode_text, contents), strict=True))


def list_configured_conventions(
    settings: Iterable[Instructions], learned_rules: LearnedRules
) -> list[Convention]:
    conventions = [
        Convention(ConventionScope.from_patterns([entry.path]), SETTINGS_SOURCE, entry.text)
        for instructions in settings
        for entry in list_path_instructions(instructions)
    ]
    for rule in learned_rules.rules:
        scope = ConventionScope.from_patterns([rule.path])
        conventions.append(Convention(scope, LEARNED_RULES_SOURCE, f"- {rule.text}"))
    return conventions


def select_for_prompt(
    conventions: Sequence[Convention], changed_paths: Collection[str] | None
) -> list[Convention]:
    """Return the conventions that apply to `changed_paths`, within MAX_PROMPT_CHARACTERS.

    If `changed_paths` is None, the job may change any file.
    """
    applicable = [
        convention for convention in conventions if _is_applicable(convention.scope, changed_paths)
    ]
    remaining_characters = MAX_PROMPT_CHARACTERS
    selected = set()
    for convention in sorted(applicable, key=lambda item: _get_priority(item, changed_paths)):
        if len(convention.text) <= remaining_characters:
            remaining_characters -= len(convention.text)
            selected.add(convention)
    return [convention for convention in applicable if convention in selected]


def group_by_scope(conventions: Iterable[Convention]) -> list[ConventionGroup]:
    """Return one group for each scope. The one for all files comes first."""
    members_by_scope: dict[ConventionScope, list[Convention]] = {}
    for convention in sorted(conventions, key=lambda item: not item.scope.is_universal):
        members_by_scope.setdefault(convention.scope, []).append(convention)
    return [
        ConventionGroup(
            scope,
            sources=tuple(dict.fromkeys(map(_describe_source, members))),
            text="\n\n".join(member.text.strip() for member in members),
        )
        for scope, members in members_by_scope.items()
    ]


def _describe_source(convention: Convention) -> str:
    return f"the start of {convention.source}" if convention.is_truncated else convention.source


def _get_priority(convention: Convention, changed_paths: Collection[str] | None) -> int:
    """Lower comes first: text that was written for Janitor, and last, text that may not apply."""
    if convention.source in (SETTINGS_SOURCE, LEARNED_RULES_SOURCE):
        return 0
    if changed_paths is None and not convention.scope.is_universal:
        return 2
    return 3 if convention.source.lower().endswith("contributing.md") else 1


def _is_applicable(scope: ConventionScope, changed_paths: Collection[str] | None) -> bool:
    if scope.topic:
        return False
    if changed_paths is None or scope.is_universal:
        return True
    relative_paths = [
        path.removeprefix(scope.directory)
        for path in changed_paths
        if path.startswith(scope.directory)
    ]
    if not scope.patterns:
        return bool(relative_paths)
    patterns = scope.list_expanded_patterns()
    # A path such as `app/[id]` is meant literally.
    patterns += [pattern.replace("[", r"\[") for pattern in patterns if "[" in pattern]
    try:
        return any(map(compile_path_matcher(patterns), relative_paths))
    except ValueError, re.error:  # The agent sees the invalid pattern, and can judge it.
        return True
