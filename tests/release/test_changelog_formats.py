"""Release notes outside a single changelog file: fragments, directives and per-release files."""

import json

import pytest

RST_NEWS = "1.2.3 (2026-01-05)\n==================\n\nBugfixes\n--------\n\n- Old.\n"
RST_HEADING = "1.2.4 (2027-03-02)\n==================\n\n"
MARKER = ".. towncrier release notes start\n\n"
DIRECTIVE = ".. changelog::\n    :version: 1.2.3\n    :released: Mon Jan 5 2026\n"
NEW_DIRECTIVE = ".. changelog::\n    :version: 1.2.4\n    :released: Tue Mar 2 2027\n\n"
CHANGESETS_PACKAGE = {
    ".changeset/config.json": "{}",
    ".changeset/README.md": "# Changesets\n",
    "package.json": '{"name": "a", "version": "OWN"}',
    "CHANGELOG.md": "# a\n\n## OWN\n\n### Patch Changes\n\n- Old.\n",
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_towncrier_fragments_become_section_and_are_deleted(released_project, newline):
    preamble = "Unreleased\n==========\n\n.. towncrier-draft-entries::\n\n" + MARKER
    released_project.add_release(
        "1.2.3",
        {
            "towncrier.toml": '[tool.towncrier]\ndirectory = "news"\n'
            'issue_format = "`#{issue} <https://example.com/{issue}>`_"\n',
            "NEWS.rst": (preamble + RST_NEWS).replace("\n", newline),
            "news/README.rst": "Name a fragment after its issue.\n",
        },
    )
    fragments = {
        "news/10.bugfix.rst": f"\ufeffSame{newline}fix.{newline}",
        "news/9.bugfix.1": "Same\nfix.\n",
        "news/+orphan.feature.rst": "New.\n",
        "news/7.misc": "Hidden.\n",
    }
    plan = await released_project.prepare_release(fragments)
    section = (
        "Features\n--------\n\n- New.\n\n"
        "Bugfixes\n--------\n\n- Same\n"
        "  fix. (`#9 <https://example.com/9>`_, `#10 <https://example.com/10>`_)\n\n"
        "Misc\n----\n\n- `#7 <https://example.com/7>`_\n\n"
    )
    expected = (preamble + RST_HEADING + section + RST_NEWS).replace("\n", newline)
    assert plan.edits == {"NEWS.rst": expected, **dict.fromkeys(fragments)}
    assert plan.notes.endswith("### Misc\n\n- [#7](https://example.com/7)")


@pytest.mark.parametrize(
    "types",
    [
        'type = [{directory = "fixed", name = "Repairs", showcontent = true}]',
        '[tool.towncrier.fragment.fixed]\nname = "Repairs"',
    ],
)
async def test_towncrier_with_custom_types_uses_configured_files(released_project, types):
    old = "## 1.2.3\n\n#### Repairs\n\n- Old.\n"
    config = f'[tool.towncrier]\npackage = "a"\npackage_dir = "src"\nfilename = "x/log.md"\n{types}'
    released_project.add_release("1.2.3", {"pyproject.toml": config, "x/log.md": old})
    plan = await released_project.prepare_release({"src/a/newsfragments/5.fixed.md": "New."})
    assert plan.edits == {
        "x/log.md": f"## 1.2.4\n\n#### Repairs\n\n- New. (#5)\n\n{old}",
        "src/a/newsfragments/5.fixed.md": None,
    }


async def test_towncrier_with_file_per_release_creates_file(released_project):
    config = '[tool.towncrier]\ndirectory = "news"\nfilename = "docs/releases/{version}.rst"\n'
    files = {"towncrier.toml": config, "docs/releases/1.2.3.rst": RST_NEWS}
    released_project.add_release("1.2.3", files)
    plan = await released_project.prepare_release({"news/5.bugfix": "New."})
    assert plan.edits == {
        "docs/releases/1.2.4.rst": RST_HEADING + "Bugfixes\n--------\n\n- New. (#5)\n",
        "news/5.bugfix": None,
    }


async def test_changesets_decide_bump_and_are_consumed(released_project):
    released_project.add_release("1.2.3", CHANGESETS_PACKAGE)
    released_project.repo.commit({"main.c": "1"}, "feat!: an overstated commit")
    plan = await released_project.prepare_release(
        {
            ".changeset/one.md": '---\r\n"a": minor\r\n---\r\n\r\nNew\r\noption.\r\n',
            ".changeset/two.md": "---\n'a': patch\nother: major\n---\n\nFix.\n",
            ".changeset/three.md": "---\nother: major\n---\n\nUnrelated.\n",
        }
    )
    assert plan.notes == "### Minor Changes\n\n- New\n  option.\n\n### Patch Changes\n\n- Fix."
    assert plan.edits == {
        "package.json": '{"name": "a", "version": "1.3.0"}',
        "CHANGELOG.md": (
            f"# a\n\n## 1.3.0\n\n{plan.notes}\n\n## 1.2.3\n\n### Patch Changes\n\n- Old.\n"
        ),
        ".changeset/one.md": None,
        ".changeset/two.md": "---\nother: major\n---\n\nFix.\n",
    }


async def test_changesets_in_prerelease_mode_are_recorded_and_kept(released_project):
    state = {".changeset/pre.json": '{"mode": "pre", "changesets": ["old"]}'}
    old = {".changeset/old.md": "---\na: major\n---\nListed before.\n"}
    released_project.add_release("2.0.0-next.0", CHANGESETS_PACKAGE | state | old)
    plan = await released_project.prepare_release({".changeset/x.md": "---\na: patch\n---\nFix."})
    assert (plan.tag, plan.notes) == ("v2.0.0-next.1", "### Patch Changes\n\n- Fix.")
    assert sorted(plan.edits) == [".changeset/pre.json", "CHANGELOG.md", "package.json"]
    assert json.loads(plan.edits[".changeset/pre.json"])["changesets"] == ["old", "x"]


async def test_changesets_in_workspace_go_to_each_package_changelog(released_project):
    released_project.add_release(
        "1.2.3",
        {
            ".changeset/config.json": "{}",
            "package.json": '{"private": true, "workspaces": ["p/*"]}',
            "p/a/package.json": '{"name": "a", "version": "OWN"}',
            "p/a/CHANGELOG.md": "# a\n\n## OWN\n\n### Minor Changes\n",
            "p/b/package.json": '{"name": "b", "version": "OWN"}',
        },
    )
    plan = await released_project.prepare_release(
        {
            ".changeset/one.md": "---\na: patch\n---\nFix a.\n",
            ".changeset/two.md": "---\nb: patch\n---\nFix b.\n",
        }
    )
    section = "## 1.2.4\n\n### Patch Changes\n\n"
    assert plan.edits["p/a/CHANGELOG.md"].startswith(f"# a\n\n{section}- Fix a.\n\n## 1.2.3")
    assert plan.edits["p/b/CHANGELOG.md"] == f"# b\n\n{section}- Fix b.\n"
    assert plan.notes == "### Patch Changes\n\n- Fix a.\n- Fix b."


@pytest.mark.parametrize(
    "pending", ["", ".. changelog::\n    :version: 1.3.0\n    :include_notes_from: unreleased\n\n"]
)
async def test_sphinx_changelog_includes_change_files(released_project, pending):
    released_project.add_release("1.2.3", {"docs/build/changelog.rst": pending + DIRECTIVE})
    change = ".. change::\n    :tickets: 12\n\n    Fixed :func:`.load`.\n"
    plan = await released_project.prepare_release({"docs/build/unreleased/12.rst": change})
    included = "    .. change::\n        :tickets: 12\n\n        Fixed :func:`.load`.\n\n"
    assert plan.edits == {
        "docs/build/changelog.rst": NEW_DIRECTIVE + included + DIRECTIVE,
        "docs/build/unreleased/12.rst": None,
    }
    assert plan.notes == "- Fixed `load`. (#12)"


async def test_sphinx_changelog_without_change_files_lists_commits(released_project):
    released_project.add_release("1.2.3", {"CHANGES.rst": DIRECTIVE})
    plan = await released_project.prepare_release()
    expected = NEW_DIRECTIVE + "    .. change::\n\n        handle empty input ("
    assert plan.edits["CHANGES.rst"].startswith(expected)


@pytest.mark.parametrize(
    ("version", "index", "expected"),
    [
        ("1.2.4", "   1.2.3\n   1.2.2\n", "   1.2.4\n   1.2.3\n   1.2.2\n"),
        ("1.2.4", "   1.2.2\n   1.2.3\n", "   1.2.2\n   1.2.3\n   1.2.4\n"),
        ("1.2.4", "- [1.2.3](1.2.3.rst)\n", "- [1.2.4](1.2.4.rst)\n- [1.2.3](1.2.3.rst)\n"),
        (
            "2.0.0",
            "1.x\n===\n\n.. toctree::\n   1.2.3\n",
            "2.x\n===\n\n.. toctree::\n   2.0.0\n\n1.x\n===\n\n.. toctree::\n   1.2.3\n",
        ),
    ],
)
async def test_release_file_is_created_and_indexed(released_project, version, index, expected):
    files = {"docs/releases/1.2.3.rst": RST_NEWS, "docs/releases/index.rst": index}
    released_project.add_release("1.2.3", files)
    plan = await released_project.prepare_release(request=version)
    assert plan.edits["docs/releases/index.rst"] == expected
    heading = RST_HEADING.replace("1.2.4", version)
    assert plan.edits[f"docs/releases/{version}.rst"].startswith(f"{heading}Fixes\n-----\n\n- ")


async def test_release_file_written_by_maintainers_gives_notes(released_project):
    released_project.add_release("1.2.3", {"docs/releases/v1.2.3.md": "# 1.2.3 (2026-01-05)\n"})
    draft = {"docs/releases/v1.2.4.md": "# 1.2.4 (unreleased)\n\nWritten.\n"}
    plan = await released_project.prepare_release(draft)
    assert plan.edits == {"docs/releases/v1.2.4.md": "# 1.2.4 (2027-03-02)\n\nWritten.\n"}
    assert plan.notes == "Written."


async def test_release_file_without_heading_repeats_changelog_notes(released_project):
    files = {"relnotes/v1.2.3.md": "- Old.\n", "CHANGELOG.md": "## 1.2.3\n"}
    released_project.add_release("1.2.3", files)
    draft = {"CHANGELOG.md": "## Unreleased\n\n- Written.\n\n## 1.2.3\n"}
    plan = await released_project.prepare_release(draft)
    assert plan.edits["relnotes/v1.2.4.md"] == "- Written.\n"


async def test_release_file_is_not_created_where_patches_have_none(released_project):
    released_project.add_release("1.1.1", {})
    released_project.add_release("1.2.0", {"docs/releases/1.2.0.md": "# 1.2.0\n"})
    assert (await released_project.prepare_release()).edits == {}


@pytest.mark.parametrize(
    ("year", "expected_rest"), [("2027", "\n## 1.2.3\n\n- Old.\n"), ("2026", "")]
)
async def test_second_changelog_gets_same_section_in_current_year(
    released_project, year, expected_rest
):
    old = "## 1.2.3\n\n- Old.\n"
    files = {"docs/news.md": old, f"docs/{year}-news.md": f"# {year}\n\n{old}"}
    released_project.add_release("1.2.3", files | {"docs/2025-news.md": "## 1.0.0\n"})
    plan = await released_project.prepare_release(
        {"docs/news.md": f"## 1.2.4 (TBD)\n\n- New.\n\n{old}"}
    )
    assert sorted(plan.edits) == ["docs/2027-news.md", "docs/news.md"]
    assert plan.edits["docs/2027-news.md"] == f"# 2027\n\n## 1.2.4\n\n- New.\n{expected_rest}"
