"""Reads the exact versions that a repository pins for version managers such as nvm and mise."""

import re
from collections.abc import Iterator

from app.workspace.detection.files import ProjectFiles
from app.workspace.toolchains.catalog import ALIASES
from app.workspace.toolchains.versions import RELEASE_PATTERN

MISE_FILES = ("mise.toml", ".mise.toml", ".config/mise.toml", ".config/mise/config.toml")
FIRST_LINE = r"(?m)^[ \t]*([^#\s]+)"
# For each tool, the files that pin it, with a pattern whose group is the version.
PIN_PATTERNS = {
    "python": {
        ".python-version": FIRST_LINE,
        "Pipfile": r"""(?m)^python_version *= *["']([^"']+)""",
        "runtime.txt": r"^python-(\S+)",
    },
    "node": {".nvmrc": FIRST_LINE, ".node-version": FIRST_LINE},
    "bun": {".bun-version": FIRST_LINE},
    "go": {".go-version": FIRST_LINE},
    "rust": {
        "rust-toolchain": r"""(?m)^(?:channel *= *["'])?(\d[\d.]*)""",
        "rust-toolchain.toml": r"""(?m)^[ \t]*channel *= *["']([^"']+)""",
    },
    "java": {".java-version": FIRST_LINE, ".sdkmanrc": r"(?m)^java *= *(\S+)"},
    "ruby": {".ruby-version": FIRST_LINE, "Gemfile": r"""(?m)^ruby[ (]+["'](\d[^"']*)"""},
}
PIN_FILES = (
    *(path for patterns in PIN_PATTERNS.values() for path in patterns),
    *MISE_FILES,
    ".tool-versions",
    "package.json",
)
NODE_LTS_MAJORS = {
    "argon": "4",
    "boron": "6",
    "carbon": "8",
    "dubnium": "10",
    "erbium": "12",
    "fermium": "14",
    "gallium": "16",
    "hydrogen": "18",
    "iron": "20",
    "jod": "22",
    "krypton": "24",
}
# These have version numbers of their own, or are not on conda-forge.
OTHER_IMPLEMENTATIONS = re.compile(r"pypy|graalpy|jruby|truffleruby|mruby|conda|forge|nightly|beta")


def find_pinned_version(files: ProjectFiles, tool_name: str) -> tuple[str, str] | None:
    """Return the full or partial version that the directory pins, and the file that pins it."""
    for text, path in _iter_pins(files, tool_name):
        if version := normalize_version(text, tool_name):
            return version, path
    return None


def normalize_version(text: object, tool_name: str) -> str | None:
    """Return the version in a string such as `v20.x`, `lts/iron` or `temurin-21.0.2+13`."""
    if not isinstance(text, str) or OTHER_IMPLEMENTATIONS.search(text.lower()):
        return None
    text = text.strip().lower()
    if major := NODE_LTS_MAJORS.get(text.removeprefix("lts/")):
        return major
    if tool_name == "java":  # Vendors number their updates differently, so only the major counts.
        match = re.search(r"(?:^|-)(?:1\.(?=[5-9]))?(\d{1,3})", text)
    else:
        prefix = r"(?:v|go|ruby-|c?python-?)?"
        match = re.fullmatch(rf"{prefix}({RELEASE_PATTERN})(?:\.[x*])*(?:-p\d+|\+.*|/.*|t)?", text)
    return ".".join(str(int(part)) for part in match[1].split(".")[:3]) if match else None


def _iter_pins(files: ProjectFiles, tool_name: str) -> Iterator[tuple[object, str]]:
    package_manager = files.get_value("package.json", "packageManager")
    if isinstance(package_manager, str) and package_manager.startswith(f"{tool_name}@"):
        yield package_manager.partition("@")[2], "package.json"
    for path, pattern in PIN_PATTERNS.get(tool_name, {}).items():
        for text in re.findall(pattern, files.texts.get(path, "")):
            yield text, path
    yield files.get_value("package.json", "volta", tool_name), "package.json"
    for path in MISE_FILES:
        for name, value in files.get_table(path, "tools").items():
            if _get_tool_name(name) == tool_name:
                entry = value[0] if isinstance(value, list) and value else value
                yield entry.get("version") if isinstance(entry, dict) else entry, path
    for line in files.texts.get(".tool-versions", "").splitlines():
        words = line.partition("#")[0].split()
        if len(words) > 1 and _get_tool_name(words[0]) == tool_name:
            yield words[1], ".tool-versions"


def _get_tool_name(plugin_name: str) -> str:
    name = plugin_name.rpartition(":")[2]  # mise allows a backend, as in `npm:pnpm`.
    return ALIASES.get(name, name)
