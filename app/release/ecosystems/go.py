"""Go: tags define the version, and from v2 on the module path contains its major component."""

import re
from collections.abc import Mapping

from app.core.errors import JanitorError
from app.domain.versions import Version, VersionTag
from app.text.markdown import format_code

MODULE_FILES = r"(?:v[0-9]+/)?go\.mod"

_MODULE = re.compile(r"""(?m)^\ufeff?[ \t]*module[ \t]+"?([^\s"]+)""")
_MAJOR_SUFFIX = re.compile(r"(?:/|\Agopkg\.in/.*\.)v([0-9]{1,9})\Z")


def get_module_version(files: Mapping[str, str]) -> Version | None:
    """Return the lowest version that the module path allows: 2.0.0 for `example.com/a/v2`."""
    suffix = _MAJOR_SUFFIX.search(_get_module_path(files, "go.mod"))
    return Version(int(suffix[1])) if suffix and int(suffix[1]) > 1 else None


def check_module_path(files: Mapping[str, str], tag: VersionTag, previous: Version | None) -> None:
    """Raise JanitorError if `tag` starts a major version that the Go toolchain would reject."""
    module_path = _get_module_path(files, "go.mod")
    major = tag.version.major
    if not module_path or tag.prefix != "v" or major < 2 or (previous and previous.major == major):
        return
    if get_module_version(files) == Version(major) or _get_module_path(files, f"v{major}/go.mod"):
        return
    suffix = f".v{major}" if module_path.startswith("gopkg.in/") else f"/v{major}"
    raise JanitorError(
        f"Go rejects the tag {format_code(tag.name)}: the module path {format_code(module_path)} "
        f"in `go.mod` does not end in {format_code(suffix)}.",
        "Change the module path and the imports first, or ask for `/janitor release minor`.",
    )


def _get_module_path(files: Mapping[str, str], path: str) -> str:
    match = _MODULE.search(files.get(path, ""))
    return match[1] if match else ""
