from datetime import date

import pytest

from app.core.errors import JanitorError
from app.domain.versions import Version
from app.release.changelogs.document import Changelog
from app.release.changelogs.model import ReleaseEntry
from app.release.packages import build_version_edits, list_files_to_read, select_versioned_packages

OLD = Version(1, 2, 3)
NEW = Version(1, 3, 0)

# OWN marks the package's version. Every literal 1.2.3 must stay.
LAYOUTS = {
    "pep 621": {
        "pyproject.toml": (
            "[tool.x]\nversion = '1.2.3'\n[project]\nname = 'My_Pkg'\n"
            "version   = 'OWN'  # \"1.2.3\"\n"
        ),
        "uv.lock": '[[package]]\nname = "dep"\nversion = "1.2.3"\nsource = { registry = "x" }\n'
        '[[package]]\nname = "my-pkg"\nversion = "OWN"\nsource = { editable = "." }\n',
        "src/my_pkg/__init__.py": '__version__ = "OWN"\n',
        "other/__init__.py": '__version__ = "0.9"\n',
        "tests/data/pyproject.toml": "not [toml",
        "web/package.json": '{"name": "web", "private": true, "version": "1.2.3"}',
    },
    "poetry": {"pyproject.toml": '[tool.poetry]\nname = "a"\nversion = "OWN"\n'},
    "setup.cfg": {
        "pyproject.toml": "[tool.ruff]\n",
        "setup.cfg": "[x]\nversion = 1.2.3\n[metadata]\nversion = OWN\n",
    },
    "setup.py": {"setup.py": 'setup(\n    python_version="1.2.3",\n    version="OWN",\n)\n'},
    "node": {
        "package.json": (
            '\ufeff{\n\t"engines": {"version": "1.2.3"},\n\t"name": "a",\n\t"version" : "OWN"\n}'
        ),
        "package-lock.json": (
            '{"version": "OWN", "packages": {"x": {"version": "1.2.3"}, "": {"version": "OWN"}}}\n'
        ),
        "examples/a/package.json": '{"name": "example", "version": "1.2.3"}',
    },
    "rust": {
        "Cargo.toml": (
            '[dependencies.b]\nversion = "1.2.3"\n[package]\nname = "a"\nversion = "OWN"\n'
        ),
        "Cargo.lock": (
            '[[package]]\nname = "a"\nversion = "1.2.3"\nsource = "x"\n[[package]]\nname = "a"\n'
            'version = "OWN"\n'
        ),
    },
    "inherited": {
        "Cargo.toml": (
            '[workspace.package]\nversion = "OWN"\n[package]\nname = "a"\n'
            "version.workspace = true\n"
        )
    },
    "a workspace of one": {
        "Cargo.toml": '[workspace]\nmembers = ["a", "b"]\n[workspace.package]\nversion = "OWN"\n',
        "a/Cargo.toml": '[package]\nname = "a"\nversion.workspace = true\n',
        "b/Cargo.toml": '[package]\nname = "b"\npublish = false\nversion.workspace = true\n',
        "Cargo.lock": (
            '[[package]]\nname = "a"\nversion = "OWN"\n[[package]]\nname = "b"\nversion = "OWN"\n'
        ),
    },
    "two languages": {
        "Cargo.toml": '[package]\nname = "a"\nversion = "OWN"\n',
        "pyproject.toml": '[project]\nname = "a"\nversion = "OWN"\n',
    },
}


def get_edits(files, previous=OLD):
    loaded = {}
    while paths := list_files_to_read(files, loaded):
        loaded |= {path: files[path] for path in paths}
    return build_version_edits(loaded, select_versioned_packages(loaded, previous), NEW)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_build_version_edits_changes_only_package_version(layout, newline):
    files = {path: text.replace("\n", newline) for path, text in LAYOUTS[layout].items()}
    expected = {path: text.replace("OWN", "1.3.0") for path, text in files.items() if "OWN" in text}
    assert (
        get_edits({path: text.replace("OWN", "1.2.3") for path, text in files.items()}) == expected
    )


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (
            {f"crates/{name}/Cargo.toml": f'[package]\nname = "{name}"' for name in "ab"},
            "several packages",
        ),
        (
            {"package.json": '{"version": "1.0.0"}', "setup.py": 'setup(version="2.0.0")'},
            "several packages",
        ),
        ({"package.json": "{"}, "`package.json` cannot be read"),
        ({"package.json": '{"version": "1.2.\\u0033"}'}, "cannot be edited"),
    ],
)
def test_version_edits_with_ambiguous_or_invalid_manifests_raise(files, reason):
    with pytest.raises(JanitorError, match=reason):
        get_edits(files, None)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "## 1.3.0 - 2027-01-02\n\n- new\n"),
        ("# Log\n", "# Log\n\n## 1.3.0 - 2027-01-02\n\n- new\n"),
        ("# v1.2.3 (2026-01-01)\n", "# v1.3.0 (2027-01-02)\n\n- new\n\n# v1.2.3 (2026-01-01)\n"),
        ("```\n## 9.9.9\n```\n## 1.2.3\n", "```\n## 9.9.9\n```\n## 1.3.0\n\n- new\n\n## 1.2.3\n"),
        (
            "## Unreleased\n\n### Added\n\n## 1.2.3\n",
            "## Unreleased\n\n## 1.3.0\n\n- new\n\n## 1.2.3\n",
        ),
        ("## 1.2.4\n\n- by hand\n\n## 1.2.3\n", "## 1.3.0\n\n- by hand\n\n## 1.2.3\n"),
        ("## 1.3.0-rc.1\n\n- rc\n", "## 1.3.0\n\n- new\n\n## 1.3.0-rc.1\n\n- rc\n"),
        ("## 1.3.0\n\n- by hand\n", "## 1.3.0\n\n- by hand\n"),
        ("## 1.3.0 (unreleased)\n\n- by hand\n", "## 1.3.0 (2027-01-02)\n\n- by hand\n"),
        (
            "## [Unreleased]\n### Added\n- by hand\n\n## [1.2.3] - 2026-01-01\n\n[Unreleased]: "
            "x/compare/v1.2.3...HEAD\n",
            "## [Unreleased]\n\n## [1.3.0] - 2027-01-02\n\n### Added\n- by hand\n\n## [1.2.3] - "
            "2026-01-01\n\n"
            "[Unreleased]: x/compare/v1.3.0...HEAD\n[1.3.0]: x/compare/v1.2.3...v1.3.0\n",
        ),
    ],
)
def test_changelog_section_follows_existing_style_and_is_idempotent(before, after, newline):
    def add_section(text):
        changelog = Changelog(text, OLD, NEW)
        return changelog.render_with_entry(ReleaseEntry(NEW, "v1.3.0", date(2027, 1, 2), "- new"))

    after = after.replace("\n", newline) if before else after
    assert add_section(before.replace("\n", newline)) == after
    assert add_section(after) == after
