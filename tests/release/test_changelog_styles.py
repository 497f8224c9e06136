from datetime import date

import pytest

from app.domain.versions import Version
from app.release.changelogs.document import Changelog, get_first_heading_version
from app.release.changelogs.model import ReleaseEntry
from app.release.changelogs.selection import select_changelog

OLD = Version(1, 2, 9)
NEW = Version(1, 10, 0)


def add_section(text, path="CHANGELOG.md", notes="- New."):
    return Changelog(text, OLD, NEW, path).render_with_entry(
        ReleaseEntry(NEW, "v1.10.0", date(2027, 3, 2), notes, OLD, "v1.2.9")
    )


@pytest.mark.parametrize(
    ("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("Log\n===\n\n", "\n")]
)
@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        ("## **1.2.9**", "## **1.10.0**"),
        ("**1.2.9 (2026-01-05)**", "**1.10.0 (2027-03-02)**"),
        ("**v1.2.9** - 2026/01/05", "**v1.10.0** - 2027/03/02"),
        ("1.2.9\n-----", "1.10.0\n------"),
        ("1.2.9 (2026-01-05)\n---", "1.10.0 (2027-03-02)\n---"),
        ("Version 1.2.9\n~~~~~~~~~~~~~", "Version 1.10.0\n~~~~~~~~~~~~~~"),
        ("=====\n1.2.9\n=====", "======\n1.10.0\n======"),
        ("=== 1.2.9 / 2026-01-05", "=== 1.10.0 / 2027-03-02"),
        ("1.2.9 (05.01.2026):", "1.10.0 (02.03.2027):"),
        ("## 1.2.9 -- 2026-01-05 ##", "## 1.10.0 -- 2027-03-02 ##"),
        ("## 1.2.9 (5th January, 2026)", "## 1.10.0 (2nd March, 2027)"),
        ("### v1.2.9 - Jan 05, 2026", "### v1.10.0 - Mar 02, 2027"),
        ("## Widgets 1.2.9 *(2026-01-05)*", "## Widgets 1.10.0 *(2027-03-02)*"),
        ('## 1.2.9 "Otter" (2026-01-05)', "## 1.10.0 (2027-03-02)"),
        ("## 2026-01-05, Version 1.2.9", "## 2027-03-02, Version 1.10.0"),
        ("## [1.2.9] - 2026-01-05 [YANKED]", "## [1.10.0] - 2027-03-02"),
        ("# [1.2.9](x/compare/v1.2.8...v1.2.9)", "# [1.10.0](x/compare/v1.2.9...v1.10.0)"),
        ("## `1.2.9 <x/tag/v1.2.9>`_", "## `1.10.0 <x/tag/v1.10.0>`_"),
        ("## Version 1.2.9\n\nReleased 2026-01-05", "## Version 1.10.0\n\nReleased 2027-03-02"),
    ],
)
def test_changelog_adds_section_on_top_in_heading_style(heading, expected, start, newline):
    old_section = f"{heading}\n\n- Old.\n"
    result = add_section(f"{start}{old_section}".replace("\n", newline))
    assert result == f"{start}{expected}\n\n- New.\n\n{old_section}".replace("\n", newline)
    assert add_section(result) == result


@pytest.mark.parametrize(
    "heading",
    [
        "# Upcoming release",
        "## **Unreleased**",
        "dev\n---",
        "## Latest Changes",
        "## [Unreleased](x/v1.2.9...HEAD)",
    ],
)
def test_changelog_moves_pending_notes_to_new_section(heading):
    text = f"{heading}\n\n### Added\n-\n\n### Drop Python 3.9\n\n- Written.\n\n## 1.2.9\n"
    notes = "### Drop Python 3.9\n\n- Written."
    assert Changelog(text, OLD, NEW).notes == notes
    assert add_section(text) == f"{heading}\n\n## 1.10.0\n\n{notes}\n\n## 1.2.9\n"


@pytest.mark.parametrize(
    "heading",
    ["## 1.3.0 (TBD)", "## 2.0.0\n\nUnreleased", "## 1.3.0.dev0", "## 1.3.0 - 2027-xx-xx"],
)
def test_changelog_renames_pending_numbered_section(heading):
    result = add_section(f"{heading}\n\n- Written.\n\n## 1.2.9\n")
    assert result == "## 1.10.0\n\n- Written.\n\n## 1.2.9\n"


def test_changelog_keeps_template_of_empty_pending_section():
    template = "## Unreleased\n\n- \\[Describe the change.\\]\n\n"
    assert add_section(f"{template}## 1.2.9\n") == f"{template}## 1.10.0\n\n- New.\n\n## 1.2.9\n"


def test_changelog_leaves_preview_of_later_release():
    preview = "## 5.0.0 - TBD\n\n- Later.\n\n## Unreleased\n\n"
    assert (
        add_section(f"{preview}- Written.\n\n## 1.2.9\n")
        == f"{preview}## 1.10.0\n\n- Written.\n\n## 1.2.9\n"
    )
    assert get_first_heading_version(f"{preview}## 1.2.9\n") == OLD


def test_changelog_keeps_link_item_as_note():
    assert (
        Changelog("## Unreleased\n\n- [Faster](x)\n\n## 1.2.9\n", OLD, NEW).notes == "- [Faster](x)"
    )


def test_changelog_in_rst_converts_generated_notes():
    old_section = ".. _v1.2.9:\n\n1.2.9\n-----\n\n* Old.\n"
    result = add_section(old_section, "CHANGES.rst", "### Fixes\n\n- Call `run`.")
    assert result == f"1.10.0\n------\n\nFixes:\n\n* Call ``run``.\n\n{old_section}"


def test_changelog_in_rst_gives_notes_that_render_as_markdown():
    text = "Unreleased\n----------\n\nFixes\n~~~~~\n\n* Written.\n\n1.2.9\n-----\n"
    assert Changelog(text, OLD, NEW, "CHANGES.rst").notes == "### Fixes\n\n* Written."


def test_changelog_defines_link_reference_like_the_others():
    result = add_section("## [1.2.9]\n\n[1.2.9]: x/tag/v1.2.9\n")
    assert result.endswith("\n[1.10.0]: x/tag/v1.10.0\n[1.2.9]: x/tag/v1.2.9\n")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"CHANGELOG.md": "See docs/changes.rst.", "docs/changes.rst": "1.4.0\n-----\n"},
            "docs/changes.rst",
        ),
        ({"CHANGELOG.md": "# Changelog\n"}, "CHANGELOG.md"),
        ({"CHANGELOG.md": "## 1.1.0\n"}, None),
        ({"CHANGELOG.md": "Newer notes: x/releases\n\n## 1.3.0\n"}, None),
        ({"CHANGELOG.md": "## Unreleased\n## 1.1.0\n"}, "CHANGELOG.md"),
    ],
)
def test_select_changelog_skips_pointers_and_abandoned_files(files, expected):
    assert select_changelog(files, [Version(1, minor) for minor in range(5)]) == expected
