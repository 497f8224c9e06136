"""Detects build files that declare a version which is neither a literal nor derived from tags."""

import re

_GRADLE_FILES = r"build\.gradle(?:\.kts)?"
_GRADLE_VERSION = re.compile(
    r"\s*(?:(?:project\.)?version(?:\s*=|\s+[\w\"'(])|(?:project\.)?setVersion\()"
)
# In any other block, `version` configures a plugin or a dependency.
_GRADLE_PROJECT_BLOCK = re.compile(r"\b(?:allprojects|subprojects|if|else)\b")

# Each pattern matches a declaration of the project's version, whatever its value is.
_DECLARATIONS = {
    r"CMakeLists\.txt": re.compile(r"(?im)^[ \t]*project\s*\([^)]*?\sVERSION\s"),
    r"configure\.ac": re.compile(r"(?m)^AC_INIT\([^,)]*,"),
    r"meson\.build": re.compile(r"(?m)^[ \t]*project\s*\((?:[^()]|\([^()]*\))*?\bversion\s*:"),
    r"gradle\.properties": re.compile(r"(?m)^(?:version|VERSION_NAME) *[=:].*[0-9$]"),
    r"(?:build|version)\.sbt": re.compile(r"\bversion(?: in ThisBuild)? *:="),
    r"mix\.exs": re.compile(r"\bversion: "),
    r"Directory\.Build\.props|[^/]+\.[cf]sproj": re.compile(
        r"(?s)<PropertyGroup\b(?:(?!</?PropertyGroup).)*?<(?:Version|VersionPrefix)[ >]"
    ),
    r"VERSION(?:\.txt)?|version\.txt": re.compile(r"[0-9]"),
}
# Git commands, CI variables and build plugins that derive a version from tags.
_TAG_SOURCES = re.compile(
    r"(?i)git\w*\W{1,12}(?:describe|tag\b)|git\W?version|git\W?semver|git_describe|%\(describe"
    r"|GITHUB_REF|CI_COMMIT_TAG|RELEASE_TAG"
    r"|axion|scmVersion|nebula\.release|jgitver|reckon|shipkit-auto-version|dynver|minver\b"
)
_COMMENT_LINE = re.compile(r"(?m)^[ \t]*(?://|#|dnl\b).*")


def has_computed_version(path: str, text: str) -> bool:
    """Return whether the manifest `text` declares a version that does not come from git tags.

    The caller has already found no version literal in it.
    """
    text = _COMMENT_LINE.sub("", text)
    if _TAG_SOURCES.search(text):
        return False
    if re.fullmatch(_GRADLE_FILES, path):
        return _has_gradle_version(text)
    return any(
        re.fullmatch(name, path) and pattern.search(text) for name, pattern in _DECLARATIONS.items()
    )


def _has_gradle_version(text: str) -> bool:
    """Return whether the build script assigns the version of a project."""
    enclosing_blocks: list[bool] = []  # Whether each open block configures the project.
    for line in text.splitlines():
        if _GRADLE_VERSION.match(line) and all(enclosing_blocks):
            return True
        for brace in re.findall(r"[{}]", line):
            if brace == "{":
                enclosing_blocks.append(bool(_GRADLE_PROJECT_BLOCK.search(line)))
            elif enclosing_blocks:
                enclosing_blocks.pop()
    return False
