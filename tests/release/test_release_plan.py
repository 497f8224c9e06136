from datetime import date

import pytest
from markdown_it import MarkdownIt

from app.core.errors import JanitorError
from app.domain.versions import Version, parse_version_request
from app.release.commits import LoggedCommit, extract_changes
from app.release.history import BranchTags, TagPosition, select_releases
from app.release.plan import UnreleasedHistory, plan_release

TODAY = date(2027, 1, 2)


def create_sha(number):
    return f"{number:07x}".ljust(40, "a")


def create_history(*messages):
    """Return commits, newest first, for `messages`, which are oldest first.

    An item may be a pair of a message and its changed paths.
    """
    pairs = [message if isinstance(message, tuple) else (message, None) for message in messages]
    return [
        LoggedCommit(create_sha(index), (create_sha(index - 1),), index, text, paths)
        for index, (text, paths) in enumerate(pairs, 1)
    ][::-1]


def create_merge_history(title, *messages):
    merge = LoggedCommit(
        create_sha(99),
        (create_sha(0), create_sha(len(messages))),
        99,
        f"Merge pull request #9 from acme/topic\n\n{title}",
    )
    return [merge, *create_history(*messages)]


def find_previous_release(names):
    releases = select_releases(BranchTags(names, dict.fromkeys(names, TagPosition(0))))
    return releases[-1] if releases else None


def create_plan(commits, previous="v1.2.3", unreachable_tags=(), files=None, **options):
    tags = [previous] if previous else []
    return plan_release(
        UnreleasedHistory(
            find_previous_release(tags), commits, [*tags, *unreachable_tags], files or {}
        ),
        TODAY,
        **options,
    )


@pytest.mark.parametrize(
    ("tags", "previous"),
    [
        ("v1.9.0 v1.10.0 v1.2.0", "v1.10.0"),
        ("v1.0.0 nightly v2.0.0-nightly.5 v4 v05.0.0", "v1.0.0"),
        ("v1.0.0 v2.0.0-rc.10 v2.0.0rc9 v2.0.0.dev11 v2.0.0-beta.12", "v2.0.0-rc.10"),
        ("v2.0.0-rc.1 v2.0.0", "v2.0.0"),
        ("v6.0.0 v6.0.0.1", "v6.0.0.1"),
        ("v9 v10", "v10"),
        ("v1.0.0 backup-9.9.9 2024.10.15 2024.1 9.1", "v1.0.0"),
        ("v1.2 v1.2.0 v1", "v1.2.0"),
        ("v1.0.0 1.1.0", "1.1.0"),
        ("widgets-1.2.0 widgets-1.10.0 python-3.12", "widgets-1.10.0"),
        ("latest build-4 4", None),
    ],
)
def test_select_releases_ends_with_highest_version_tag(tags, previous):
    release = find_previous_release(tags.split())
    assert (release and release.name) == previous


def test_select_releases_with_tags_of_several_packages_raises():
    with pytest.raises(JanitorError, match=r"several packages \(`api@\*`, `web@\*`\)"):
        find_previous_release(["api@1.0.0", "web@2.0.0"])


@pytest.mark.parametrize(
    ("previous", "commits", "tag"),
    [
        ("v1.2.3", create_history("fix: a"), "v1.2.4"),
        ("1.2.3", create_history("fix: a", "Feat(ui): b"), "1.3.0"),
        ("release/1.2.3", create_history("perf: a"), "release/1.2.4"),
        ("v1.2", create_history("feat: a"), "v1.3"),
        ("v1.2", create_history("fix: a"), "v1.2.1"),
        ("v1.2.3+build.4", create_history("fix: a"), "v1.2.4"),
        ("v1.2.3", create_history("refactor(api)!: a"), "v2.0.0"),
        ("v1.2.3", create_history("fix: a\r\n\r\nBREAKING-CHANGE: b\r\n"), "v2.0.0"),
        ("v1.2.3", create_history("fix: a\n\nThis is no BREAKING CHANGE: at all"), "v1.2.4"),
        ("v0.4.1", create_history("feat!: a"), "v0.5.0"),
        (None, create_history("Start"), "v0.1.0"),
        (None, [], None),
        ("v1.2.3", [], None),
        (
            "v1.2.3",
            create_history("docs: a", "chore(deps): b", "ci: c", "test: d", "Release v1.2.4"),
            None,
        ),
        (
            "v1.2.3",
            create_history(("Explain", ("README.md", "docs/a.png", ".github/workflows/a.yml"))),
            None,
        ),
        ("v1.2.3", create_history(("Reword", ("README.md", "prompts/a.md"))), "v1.2.4"),
        (
            "v1.2.3",
            create_history("feat: a", f'Revert "feat: a"\n\nThis reverts commit {create_sha(1)}.'),
            None,
        ),
        ("v1.2.3", create_history("fix: b", "feat!: a (#1)", 'Revert "feat!: a" (#2)'), "v1.2.4"),
        (
            "v1.2.3",
            create_history(
                "feat: a",
                'Revert "feat: a"',
                f'Reapply "feat: a"\n\nThis reverts commit {create_sha(2)}',
            ),
            "v1.3.0",
        ),
        ("v1.2.3", create_history('Revert "feat: released long ago"'), "v1.2.4"),
        ("v1.2.3", create_history('Revert "docs: released long ago"'), None),
        ("v1.2.3", create_history("Gadgets (#4)\n\n* fix: a\n\n* feat: b"), "v1.3.0"),
        ("v1.2.3", create_history("fix: gadgets (#4)\n\n* feat!: b"), "v2.0.0"),
        ("v1.2.3", create_merge_history("feat: gadgets", "wip", "oops"), "v1.3.0"),
        ("v1.2.3", create_merge_history("Gadgets", "feat: a", "fix!: b"), "v2.0.0"),
        ("v1.2.3", create_merge_history("Explain", "docs: a"), None),
        ("v1.2.3", create_merge_history("docs: explain", "wip"), None),
        ("v1.2.3", create_merge_history("Round prices", "wip", "test: a"), "v1.2.4"),
        (
            "v1.2.3",
            [
                LoggedCommit(create_sha(100), (create_sha(99),), 0, 'Revert "feat: a"'),
                *create_merge_history("feat: a", "x", "y"),
            ],
            None,
        ),
    ],
)
def test_plan_derives_tag_from_commits(previous, commits, tag):
    assert create_plan(commits, previous).tag == tag


@pytest.mark.parametrize(
    ("previous", "messages", "proposed", "tag", "guessed"),
    [
        ("v1.2.3", ["Round"], None, "v1.2.4", True),
        ("v1.2.3", ["Round"], "major", "v2.0.0", True),
        ("v0.2.3", ["Round"], "major", "v0.3.0", True),
        ("v1.2.3", ["Round", "Sort", "feat: a"], "patch", "v1.3.0", True),
        ("v1.2.3", ["Round", "fix: a"], "major", "v1.2.4", False),
    ],
)
def test_plan_uses_proposed_bump_only_without_conventional_commits(
    previous, messages, proposed, tag, guessed
):
    result = create_plan(create_history(*messages), previous, proposed_bump=proposed)
    assert (result.tag, result.is_bump_guessed) == (tag, guessed)


@pytest.mark.parametrize(
    ("text", "tag"),
    [
        ("", None),
        (" Patch.\r\nThanks", "v0.2.4"),
        ("MAJOR", "v1.0.0"),
        ("`v3.1.4`", "v3.1.4"),
        ("minor", "v0.3.0"),
    ],
)
def test_plan_with_requested_version_releases_maintenance_commits(text, tag):
    assert (
        create_plan(create_history("docs: a"), "v0.2.3", requested=parse_version_request(text)).tag
        == tag
    )


@pytest.mark.parametrize(
    "text", ["big", "1", "1.2.3-", "01.2.3", "minor please", "1.2." + "9" * 5000]
)
def test_invalid_version_request_lists_valid_values(text):
    with pytest.raises(JanitorError, match="`major`, `minor`, `patch`"):
        parse_version_request(text)


def test_plan_never_reuses_tag_from_another_branch():
    assert (
        create_plan(create_history("fix: a"), unreachable_tags=["v1.2.4", "1.2.5", "v9.0.0"]).tag
        == "v1.2.6"
    )
    for commits, requested in (
        (create_history("feat: a"), None),
        (create_history("fix: a"), Version(1, 3, 0)),
    ):
        with pytest.raises(JanitorError, match="never moved"):
            create_plan(commits, unreachable_tags=["v1.3.0"], requested=requested)


def test_plan_with_requested_version_not_above_previous_raises():
    with pytest.raises(JanitorError, match="not above"):
        create_plan(create_history("fix: a"), requested=Version(1, 2, 3))


@pytest.mark.parametrize(
    ("previous", "stated", "tag", "edits"),
    [
        (None, "2.1.0", "v2.1.0", 0),
        ("v1.2.3", "1.2.3", "v1.2.4", 1),
        ("v1.2.3", "1.5.0", "v1.5.0", 0),
        ("v1.2.3", "1.3.0-dev", "v1.3.0", 1),
        ("v1.2.3", "0.0.0-development", "v1.2.4", 0),
    ],
)
def test_plan_never_lowers_stated_version(previous, stated, tag, edits):
    result = create_plan(
        create_history("fix: a"),
        previous,
        files={"package.json": f'{{"name": "a", "version": "{stated}"}}'},
    )
    assert (result.tag, len(result.edits)) == (tag, edits)


def test_notes_list_breaking_changes_first_and_omit_maintenance():
    commits = create_history(
        "fix(cart): round (#3)",
        "chore: x",
        "Sort",
        "feat: a\n\nBREAKING CHANGE: Call\n`b`.\nRefs: 1",
    )
    assert create_plan(commits).notes == (
        "### Breaking changes\n\n- a (0000004): Call `b`.\n\n### Fixes\n\n"
        "- **cart:** round (#3)\n\n### Changes\n\n- Sort (0000003)"
    )


def test_notes_list_merged_pull_by_title():
    assert (
        create_plan(create_merge_history("Round prices", "wip", "oops")).notes
        == "### Changes\n\n- Round prices (#9)"
    )


def test_notes_truncate_long_section():
    assert create_plan(create_history(*(f"fix: {index}" for index in range(150)))).notes.endswith(
        "\n- and 50 more"
    )


@pytest.mark.parametrize(
    "text",
    [
        "![a](//b) [c](d) <img src=x> <!-- e",
        "# a *b* __c__ ~~d~~ snake_case &amp; a\\*",
        "1. ``` `a",
        "- @all `x`@team/a`` https://example.com/`<b>`",
        "\\`<b>\\` a",
    ],
)
def test_notes_escape_markup_in_commit_text(text):
    tokens = (
        MarkdownIt()
        .enable("strikethrough")
        .parse(create_plan(create_history(f"fix: {text}")).notes)
    )
    [_, item] = [token for token in tokens if token.type == "inline"]
    assert item.level == 3
    assert {child.type for child in item.children} <= {"text", "code_inline"}
    assert not any("@" in child.content for child in item.children if child.type == "text")


@pytest.mark.parametrize(
    ("message", "urgent"),
    [
        ("hotfix: a", True),
        ("fix(Security): a", True),
        ("Stop the leak\r\n\r\nurgent: yes\r\n", True),
        ("docs(security): a", False),
        ("fix: an urgent hotfix", False),
    ],
)
def test_extract_changes_detects_urgent_fixes(message, urgent):
    assert extract_changes(create_history(message))[0].is_urgent == urgent
