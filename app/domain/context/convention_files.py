"""Finds and parses the files in which repositories instruct coding agents."""

import codecs
import posixpath
import re
from collections.abc import Iterator

from app.domain.changes.symlinks import TreeWithSymlinks
from app.domain.context.conventions import ConventionScope
from app.text.markdown_parser import ParsedMarkdown

MAX_TOPIC_CHARACTERS = 200
MAX_LINKED_DIRECTORIES = 50

# `directory` is the directory that the file applies to.
CONVENTION_PATH_PATTERN = re.compile(
    r"(?P<directory>(?:[^/]+/)*?)(?:"
    r"(?:AGENTS(?:\.override)?|(?:\.claude/)?CLAUDE|(?:\.gemini/)?GEMINI|\.gemini/styleguide"
    r"|\.github/copilot-instructions|\.cursor/BUGBOT)\.md|\.cursorrules"
    r"|(?P<copilot>\.github/instructions/.+\.instructions\.md)"
    r"|(?P<cursor>\.cursor/rules/.+\.mdc?)"
    r"|(?P<claude>\.claude/rules/.+\.md))"
    r"|(?P<contributing>(?:\.github/|docs/)?CONTRIBUTING\.md)",
    re.IGNORECASE,
)
# Other projects' files, and manual pages such as `docs/agents.md`.
UNRELATED_PATH_PATTERN = re.compile(
    r"(?:^|/)(?:node_modules|_?vendor|third_party|fixtures|testdata)/"
    r"|(?:^|/)docs?/(?:.+/)?(?:agents|claude|gemini)\.md$"
)
AGENT_DIRECTORY_PATTERN = re.compile(r"(?:^|/)\.(?:claude|cursor|gemini|github)(?:/|$)")
FRONT_MATTER_PATTERN = re.compile(r"\s*---[ \t]*\n(?P<fields>(?:.*\n)*?)---[ \t]*(?:\n|\Z)")
# Cursor writes `globs: *.ts`, which is not valid YAML, so fields are parsed as text.
FIELD_PATTERN = re.compile(r"^(?P<name>\w+):(?P<value>.*(?:\n[ \t-].*)*)", re.MULTILINE)
GLOB_PATTERN = re.compile(r"(?:\{[^{}]*\}|[^\s,\"'])+")
IMPORT_PATTERN = re.compile(r"(?<!\S)@(?P<path>[\w./-]+\.(?:mdc?|txt|rst))\b")


def find_convention_files(tree: TreeWithSymlinks) -> list[str]:
    """Return the paths of convention files, those for the outermost directories first."""
    paths = [
        path
        for path in {*tree.paths, *_iter_paths_through_directory_links(tree)}
        if path.lower().endswith((".md", ".mdc", ".cursorrules"))
        and CONVENTION_PATH_PATTERN.fullmatch(path)
        and not UNRELATED_PATH_PATTERN.search(path)
    ]
    return sorted(paths, key=_get_sort_key)


def decode_text(content: bytes) -> str:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    return re.sub(r"\r\n?", "\n", text)


def parse_convention_file(path: str, text: str) -> tuple[ConventionScope, str]:
    """Return the scope of the convention file at `path`, and its text without front matter."""
    match = CONVENTION_PATH_PATTERN.fullmatch(path)
    assert match, "`path` is a result of `find_convention_files`"
    directory = match["directory"] or ""
    if not (match["copilot"] or match["cursor"] or match["claude"]):
        return ConventionScope(directory), text
    front_matter = FRONT_MATTER_PATTERN.match(text)
    if front_matter is None:
        return ConventionScope(directory), text

    fields = {
        field["name"].lower(): field["value"].strip()
        for field in FIELD_PATTERN.finditer(front_matter["fields"])
    }
    body = text[front_matter.end() :]
    patterns = _parse_globs(fields.get("applyto") or fields.get("globs") or fields.get("paths", ""))
    is_always_applied = fields.get("alwaysapply", "").strip("\"'").lower() == "true"
    if patterns and not is_always_applied:
        return ConventionScope.from_patterns(patterns, directory), body
    if is_always_applied or match["claude"]:
        return ConventionScope(directory), body
    description = " ".join(fields.get("description", "").strip("\"'>|").split())
    topic = description[:MAX_TOPIC_CHARACTERS] or posixpath.basename(path).partition(".")[0]
    return ConventionScope(directory, topic=topic), body


def list_imports(path: str, text: str) -> list[str]:
    """Return the paths that `text` imports as `@path`, which is relative to the file at `path`."""
    if not IMPORT_PATTERN.search(text):
        return []
    markdown = ParsedMarkdown(text)
    return [
        posixpath.join(posixpath.dirname(path), match["path"])
        for match in IMPORT_PATTERN.finditer(markdown.text)
        if markdown.is_author_text(match.start())
    ]


def has_only_imports(text: str) -> bool:
    return not IMPORT_PATTERN.sub("", text).strip()


def _parse_globs(value: str) -> list[str]:
    """Parse a comma-separated string, a YAML flow list or a YAML block list."""
    value = re.sub(r"(?m)(?:^|[ \t])#.*", "", value).strip()
    if value.startswith("[") and value.endswith("]"):
        value = value[1:-1]
    return [glob for glob in GLOB_PATTERN.findall(value) if glob not in ("-", "null")]


def _iter_paths_through_directory_links(tree: TreeWithSymlinks) -> Iterator[str]:
    """Yield the paths that a link such as `.cursor/rules -> ../rules` gives its target's files."""
    links = sorted(filter(AGENT_DIRECTORY_PATTERN.search, tree.links))
    directory_links = [link for link in links if not link.endswith((".md", ".mdc"))]
    for link in directory_links[:MAX_LINKED_DIRECTORIES]:
        if target := tree.resolve(link).target:
            for path in tree.paths:
                if path.startswith(f"{target}/"):
                    yield link + path.removeprefix(target)


def _get_sort_key(path: str) -> tuple[int, bool, bool, int, str]:
    """CONTRIBUTING.md is written for people, so it follows the files for agents."""
    match = CONVENTION_PATH_PATTERN.fullmatch(path)
    assert match
    depth = (match["directory"] or "").count("/")
    return depth, bool(match["contributing"]), path.startswith("."), path.count("/"), path.lower()
