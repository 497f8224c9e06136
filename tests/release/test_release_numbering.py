from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version as PythonVersion

from app.core.errors import JanitorError
from app.domain.versions import Version, parse_version_request
from app.release.commits import LoggedCommit
from app.release.history import BranchTags, TagPosition, select_releases
from app.release.plan import UnreleasedHistory, plan_release
from app.release.scheme import PastRelease

TODAY = date(2027, 3, 9)


def build_history(
    tags, message="fix: a", *, unreachable_tags="", files=None, branch="main", names=(), stated=()
):
    """`tags` are reachable, oldest first. `name=2026-01-05` gives a tag its date."""
    entries = [entry.partition("=") for entry in tags.split()]
    reachable = {
        name: TagPosition(len(entries) - index, date.fromisoformat(day) if day else TODAY)
        for index, (name, _, day) in enumerate(entries)
    }
    all_tags = [*reachable, *unreachable_tags.split()]
    selected = select_releases(
        BranchTags(all_tags, reachable, branch, "main"), names, list(map(Version.parse, stated))
    )
    releases = [
        PastRelease(tag.version, reachable[tag.name].day if tag.name in reachable else None)
        for tag in selected
    ]
    commits = [LoggedCommit("a" * 40, (), 0, message)] if message else []
    return UnreleasedHistory(
        selected[-1] if selected else None, commits, all_tags, files or {}, releases=releases
    )


def get_next_tag(tags, message="fix: a", requested="", **options):
    return plan_release(
        build_history(tags, message, **options), TODAY, parse_version_request(requested)
    ).tag


def create_package_json(version):
    return {"package.json": f'{{"name": "a", "version": "{version}"}}'}


@pytest.mark.parametrize(
    ("tags", "message", "expected"),
    [
        ("1.1 1.2 1.3", "fix: a", "1.4"),
        ("1.1 1.1.1 1.2", "fix: a", "1.2.1"),
        ("1.1 1.2 1.2.1", "feat: a", "1.3"),
        ("v41 v42", "fix: a", "v43"),
        ("rel_2_0_9", "fix: a", "rel_2_0_10"),
        ("v3.0.4 v3.0.4.1", "fix: a", "v3.0.5"),
        ("1.2.0 1.2.0.post1", "fix: a", "1.2.1"),
        ("5.6.1.Final", "feat: a", "5.7.0.Final"),
        ("2.3.0 25.1 25.2 26.1", "fix: a", "27.1"),
        ("v2.3.0 26.0 27.0 27.1", "feat!: a", "27.2"),
        ("25.1.0=2025-02-01 26.1.0=2026-02-01 27.1.0", "fix: a", "27.1.1"),
        ("v2.3.0 2026.1", "fix: a", "2027.1"),
        ("2026.10.0 2026.12.0 2026.12.1", "fix: a", "2027.3.0"),
        ("2027.01.1 2027.03.1", "feat: a", "2027.03.2"),
        ("2026.11.05 2027.01.17", "fix: a", "2027.03.09"),
        ("2027.1.20 2027.3.9", "fix: a", "2027.3.9.1"),
        ("20261105", "fix: a", "20270309"),
        ("v25.0.0=2026-01-01 v26.0.0=2026-06-01", "fix: a", "v26.0.1"),
        ("v0.14.0=2015-10-01 v15.0.0=2016-04-01 v19.1.0=2025-03-01", "fix: a", "v19.1.1"),
        ("2019.1 v1.0.0", "fix: a", "v1.0.1"),
        ("v1.0.0 2026.10.15 v1.1.0 2026.11.02", "fix: a", "v1.1.1"),
        ("v1.0.0 core-2.0.0 core-2.1.0", "fix: a", "core-2.1.1"),
        ("v1.0.0 backup-9.9.9", "fix: a", "v1.0.1"),
        ("v1.5.0 exp/v0.1.0 exp/v0.2.0", "fix: a", "v1.5.1"),
    ],
)
def test_plan_continues_tag_scheme(tags, message, expected):
    assert get_next_tag(tags, message) == expected


def test_plan_with_tags_of_several_packages_continues_root_package():
    assert get_next_tag("widgets-v1.0.0 widgets-cli-v3.0.0", names=["widgets"]) == "widgets-v1.0.1"


@pytest.mark.parametrize(
    ("tags", "unreachable_tags", "branch", "expected"),
    [
        ("", "v3.1.0 v3.2.0", "main", "v3.2.1"),
        ("", "v3.2.0 v4.0.0-rc.1", "topic", "v4.0.0-rc.2"),
        ("v1.2.0", "v2.0.0", "main", "v2.0.1"),
        ("v1.2.0", "v2.0.0-rc.1", "main", "v1.2.1"),
        ("v1.2.0", "v1.3.0 v2.0.0", "1.x", "v1.3.1"),
        ("v1.2.0", "v1.3.0 v2.0.0", "release/1.2", "v1.2.1"),
        ("v1.2.0", "v1.2.4 v1.3.0", "oldstable", "v1.2.5"),
        ("2.3.0 26.1", "27.1", "oldstable", "26.1.1"),
    ],
)
def test_plan_with_unreachable_tags_follows_branch_series(tags, unreachable_tags, branch, expected):
    assert get_next_tag(tags, unreachable_tags=unreachable_tags, branch=branch) == expected


@pytest.mark.parametrize(
    ("message", "unreachable_tags"), [("feat: a", "v1.3.2"), ("feat!: a", "v2.0.0")]
)
def test_plan_on_maintenance_branch_refuses_series_of_another_branch(message, unreachable_tags):
    with pytest.raises(
        JanitorError, match=f"`{unreachable_tags}` already exists outside this branch"
    ):
        get_next_tag("v1.2.0", message, unreachable_tags=unreachable_tags, branch="1.2.x")


@pytest.mark.parametrize(
    ("tags", "message", "requested", "expected"),
    [
        ("v0.9.0 v1.0.0-alpha.1", "fix: a", "", "v1.0.0-alpha.2"),
        ("v1.0.0-alpha.9", "feat!: a", "", "v1.0.0-alpha.10"),
        ("1.9.0 2.0.0rc1", "feat: a", "", "2.0.0rc2"),
        ("v1.0.0 v2.0.0-0", "fix: a", "", "v2.0.0-1"),
        ("v1.0.0 v2.0.0-beta", "fix: a", "", "v2.0.0-beta.1"),
        ("v1.2.3 v1.2.4-rc.3", "feat: a", "", "v1.3.0-rc.1"),
        ("v0.9.0 v1.0.0-rc.1", "docs: a", "patch", "v1.0.0-rc.2"),
        ("v0.9.0 v1.0.0-rc.1", "fix: a", "major", "v1.0.0"),
        ("v0.9.0 v1.0.0-rc.1", "", "final", "v1.0.0"),
        ("v0.9.0 v1.0.0-rc.1", "", "", None),
        ("v0.9.0 v1.0.0-alpha.3", "", "1.0.0-beta.1", "v1.0.0-beta.1"),
        ("v0.9.0", "fix: a", "1.0.0-beta.1", "v1.0.0-beta.1"),
    ],
)
def test_plan_promotes_prerelease_only_on_request(tags, message, requested, expected):
    assert get_next_tag(tags, message, requested) == expected


def test_plan_final_without_prerelease_is_refused():
    with pytest.raises(JanitorError, match="no pre-release to promote"):
        get_next_tag("v1.0.0", requested="final")


@pytest.mark.parametrize(
    ("tags", "stated", "expected"),
    [
        ("v0.9.0", "1.0.0-beta.1", "v1.0.0-beta.1"),
        ("v0.9.0", "0.9.1-beta.1", "v0.9.1-beta.1"),
        ("", "0.0.1-beta.1", "v0.0.1-beta.1"),
        ("v1.0.0-beta.1", "1.0.0-rc.1", "v1.0.0-rc.1"),
        ("v1.0.0-beta.1", "1.0.0-dev", "v1.0.0-beta.2"),
        ("v1.0.0-beta.1", "1.1.0-dev", "v1.1.0-beta.1"),
        ("v1.0.0-beta.1", "1.0.0", "v1.0.0"),
    ],
)
def test_plan_with_stated_version_keeps_its_stability(tags, stated, expected):
    assert get_next_tag(tags, files=create_package_json(stated)) == expected


def test_plan_with_final_version_stated_throughout_series_does_not_promote():
    unreleased = build_history("v1.0.0-beta.1", files=create_package_json("1.0.0"))
    unreleased = replace(unreleased, previous_stated_versions=[Version(1, 0, 0)])
    assert plan_release(unreleased, TODAY).tag == "v1.0.0-beta.2"


@pytest.mark.parametrize(
    ("tags", "expected"), [("v1.2.0", "v1.5.0"), ("v1.2.0 v1.5.0-rc.1", "v1.5.0-rc.2")]
)
def test_plan_with_version_announced_in_changelog_uses_it(tags, expected):
    files = {"CHANGELOG.md": "## 1.5.0 (unreleased)\n\n- Written.\n\n## 1.2.0\n"}
    assert get_next_tag(tags, files=files) == expected


@pytest.mark.parametrize(
    ("files", "tags", "message", "expected"),
    [
        ({"go.mod": "module example.com/a/v2\n"}, "v1.4.0", "fix: a", "v2.0.0"),
        ({"go.mod": "module gopkg.in/a.v2\n"}, "v1.4.0", "feat!: a", "v2.0.0"),
        (
            {"go.mod": "module a.b/a\n", "v2/go.mod": "module a.b/a/v2\n"},
            "v1.4.0",
            "feat!: a",
            "v2.0.0",
        ),
        ({"go.mod": "module example.com/a\n"}, "v3.1.0", "fix: a", "v3.1.1"),
    ],
)
def test_plan_for_go_module_follows_module_path(files, tags, message, expected):
    assert get_next_tag(tags, message, files=files) == expected


@pytest.mark.parametrize(
    ("module", "tags", "suffix"), [("a.b/a", "v1.4.0", "/v2"), ("a.b/a/v2", "v2.1.0", "/v3")]
)
@pytest.mark.parametrize("requested", ["", "major"])
def test_plan_for_go_major_without_path_suffix_is_refused(module, tags, suffix, requested):
    with pytest.raises(JanitorError, match=f"does not end in `{suffix}`"):
        get_next_tag(tags, "feat!: a", requested, files={"go.mod": f"module {module}\n"})


VERSIONS = st.builds(
    lambda numbers, suffix: ".".join(map(str, numbers)) + suffix,
    st.lists(st.sampled_from([1, 2, 3, 12, 26, 27]), min_size=2, max_size=3),
    st.sampled_from(["", "", "a1", "rc2", ".post1"]),
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    versions=st.lists(VERSIONS, min_size=1, max_size=6, unique=True),
    stated=VERSIONS,
    message=st.sampled_from(["fix: a", "feat: a", "feat!: a"]),
)
def test_plan_exceeds_all_releases_and_is_stable_after_its_edits(versions, stated, message):
    files = {
        "pyproject.toml": f'[project]\nname = "a"\nversion = "{stated}"\n',
        "CHANGELOG.md": "# Log\n",
    }
    unreleased = build_history(
        "", message, unreachable_tags=" ".join(f"v{version}" for version in versions), files=files
    )
    first = plan_release(unreleased, TODAY)
    assert PythonVersion(first.tag) > max(map(PythonVersion, versions))
    second = plan_release(replace(unreleased, files=files | first.edits), TODAY)
    assert (second.tag, second.edits) == (first.tag, {})
