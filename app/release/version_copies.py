"""Finds copies of the version that no manifest points to, from what earlier releases changed.

A line is a copy if it stated the version of each of two consecutive releases at their tags. That
covers generated constants, documentation settings and installation examples, and never a number
that equals the version by coincidence.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from app.core.paths import decode_path, encode_path
from app.domain.versions import Version, VersionTag
from app.git.command import GitRunner
from app.release.packages import is_manifest

MAX_LINE_LENGTH = 300
MAX_FILE_COUNT = 200

# A line's text around each occurrence of the version.
LineTemplate = tuple[str, ...]

# Build output and lock files would need more than a new number. Only a person edits workflows.
_EXCLUDED_PATH = re.compile(
    r"(?i)(?:^|/)(?:dist|vendor|node_modules)/|^build/|^\.github/workflows/|\.min\.|\.map$"
    r"|[.-]lock(?:file)?(?:\.\w+)?$|shrinkwrap|(?:^|/)go\.(?:mod|sum)$"
)
_DOCUMENTATION_PATH = re.compile(r"(?i)\.(?:mdx?|markdown|rst|adoc|rdoc|html)$")


async def find_version_copies(
    git: GitRunner, releases: Sequence[VersionTag], commits: Mapping[str, str]
) -> dict[str, set[LineTemplate]]:
    """Return the lines updated in the latest two `releases`, or the latest two final ones.

    `commits` maps each release's tag to its commit.
    """
    finals = [tag for tag in releases if not tag.version.is_prerelease]
    copies = defaultdict(set)
    for pair in {tuple(releases[-2:]), tuple(finals[-2:])}:
        if len(pair) < 2:
            continue
        older, newer = pair
        after = await _count_lines(git, commits[newer.name], newer.version)
        paths = sorted({path for path, _ in after})
        if not 0 < len(paths) <= MAX_FILE_COUNT:
            continue
        before = await _count_lines(git, commits[older.name], older.version, paths)
        retained = await _count_lines(git, commits[newer.name], older.version, paths)
        for (path, template), count in after.items():
            if before[path, template] == count and not retained[path, template]:
                copies[path].add(template)
    return dict(copies)


def build_version_copy_edits(
    files: Mapping[str, str],
    copies: Mapping[str, Collection[LineTemplate]],
    old_versions: Iterable[Version],
    version: Version,
) -> dict[str, str]:
    """Return the new content of each file in which a copy states one of `old_versions`."""
    spellings = {str(old) for old in old_versions}
    edits = {}
    for path in copies.keys() & files.keys():
        if version.is_prerelease and _DOCUMENTATION_PATH.search(path):
            continue
        replacements = {
            old.join(template): str(version).join(template)
            for template in copies[path]
            for old in spellings
        }
        text = "\n".join(replacements.get(line, line) for line in files[path].split("\n"))
        if text != files[path]:
            edits[path] = text
    return edits


async def _count_lines(
    git: GitRunner, commit: str, version: Version, paths: Sequence[str] = ()
) -> Counter[tuple[str, LineTemplate]]:
    """Count the lines of `commit` that state `version`, by path and template."""
    pattern = re.compile(rf"(?<![0-9.]){re.escape(str(version))}(?!\.?[0-9])")
    short_line = f"^.{{0,{MAX_LINE_LENGTH}}}$"
    options = ("-I", "-z", "--full-name", "--no-line-number", "--no-column", "--no-color")
    query = ("--extended-regexp", "-e", str(version).replace(".", r"\."), "--and", "-e", short_line)
    output = await git("grep", *options, *query, commit, "--", *map(encode_path, paths), ok=(0, 1))
    counts: Counter[tuple[str, LineTemplate]] = Counter()
    for name, line in re.findall(rb"([^\0]*)\0([^\n]*)\n", output.stdout):
        path = decode_path(name).removeprefix(f"{commit}:")
        template = tuple(pattern.split(line.decode(errors="surrogateescape")))
        if len(template) > 1 and not _EXCLUDED_PATH.search(path) and not is_manifest(path):
            counts[path, template] += 1
    return counts
