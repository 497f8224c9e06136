"""A small package with one earlier release, and helpers that push to it and report its CI."""

MANIFEST = '[project]\nname = "widgets"\nversion = "1.2.0"\n'
CHANGELOG = "# Changelog\n\n## 1.2.0 - 2026-01-05\n\n- The first widgets.\n"
PACKAGE = {"pyproject.toml": MANIFEST, "CHANGELOG.md": CHANGELOG}

SIZE_HEADING = "# Size the release"  # the agent's one turn, where commits have no types

# The operation ids of GitHub's API.
TAG_OPERATIONS = ("git/create-tag", "git/create-ref")
DRAFT_OPERATION = "repos/create-release"
PUBLISH_OPERATION = "repos/update-release"


def format_release_settings(*options):
    return f"release: {{{', '.join(['verify_after: 0.01', *options])}}}\n"


def build_bump_answer(bump):
    return {"bump": bump, "reason": "It adds a way to round prices."}


async def create_released_repository(scenario, files=None, config=None):
    repo = await scenario.create_repository(
        files or {"widgets.py": ""}, settings=config or format_release_settings()
    )
    await scenario.maintainer.tag("v1.2.0", annotated=True)
    await scenario.maintainer.release("v1.2.0")
    return repo


async def push_to_main(scenario, message, checks="success"):
    """Push a commit to the default branch, and report `checks` as its CI conclusion."""
    sha = await scenario.maintainer.push("main", {"widgets.py": f"# {message!r}\n"}, message)
    if checks:
        await scenario.repo.get_or_create_ci().report_check(sha, "test", checks)
    return sha


async def wait_for_status(scenario, issue, expected_text):
    """Wait until the only status comment contains `expected_text`, and return its body."""
    await scenario.github.wait_until(
        lambda: any(expected_text in comment.body for comment in issue.app_comments)
    )
    await scenario.wait_until_idle()
    [comment] = issue.app_comments
    return comment.body
