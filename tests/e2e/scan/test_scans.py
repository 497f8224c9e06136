"""`/janitor scan`, and scans that run on their own."""

import asyncio

from app.demo.model import ReturnHttpStatus, RunShell
from tests.support.scripts.reviews import extract_blocks, render_unit_test
from tests.support.scripts.scans import (
    BUG,
    FEATURE,
    FILES,
    REMOVAL,
    SETTINGS,
    add_backlog,
    build_comparison,
    build_duplicate_decision,
    build_scan_answer,
    extract_shortlists,
    list_filed_issues,
)

CREATE_ISSUE = "issues/create"


def build_bug(title, check=None, **changes):
    tests = (
        {
            "reproduction": [
                {"path": "tests/test_new.py", "content": render_unit_test("cart", check)}
            ]
        }
        if check
        else {}
    )
    return BUG | {"title": title} | tests | changes


async def test_bug_scan_files_once_despite_api_error_and_copied_marker(
    scenario,
):
    repo = await scenario.create_repository(
        FILES, settings=SETTINGS + "bugs: {labels: [found], instructions: Mind the sums.}"
    )
    scenario.model.respond_once(
        "# Scan for bugs", build_scan_answer(BUG | {"actual": "It is 3. Ask @maintainer."})
    )
    scenario.model.respond_once("# Compare", build_comparison())

    async def copy_issue_as_outsider():
        await scenario.outsider.open_issue("Mine", list_filed_issues(repo)[0].body)

    scenario.github.faults.intercept(CREATE_ISSUE, copy_issue_as_outsider, after=True)
    scenario.github.faults.fail(CREATE_ISSUE, after=True)
    asked = await scenario.post_command("/janitor Scan  BUGS the cart's total")
    await scenario.assert_writes("eyes", "comment", CREATE_ISSUE)

    [issue] = list_filed_issues(repo)
    assert repo.issues[-1].author.login == "outsider"
    statuses = [
        entry.status for entry in scenario.github.exchanges if entry.operation == CREATE_ISSUE
    ]
    assert statuses[-1] == 502
    assert (issue.title, issue.labels) == (BUG["title"], ["bug", "found"])
    shown, _, evidence = issue.body.partition("<details>")
    assert len(shown) < 500
    assert " @maintainer" not in shown
    for message in ("cart.total([2, 3]), 5", "AssertionError: 3 != 5", "+    for price in prices:"):
        assert message in evidence
    assert f"Filed 1 issue.\n\n- #{issue.number}\n" in asked.app_comments[0].body
    search_turn, compare = scenario.model.turns
    assert search_turn.session != compare.session
    assert extract_blocks(search_turn.prompt, "focus") == ["the cart's total"]
    assert "Mind the sums." in search_turn.prompt


async def test_bug_scan_files_only_validly_failing_reproductions(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS + "bugs: {limit: 4}")
    invalid_bugs = [
        build_bug("Passes", "self.assertEqual(cart.total([]), 0)"),
        build_bug("Cannot import", "import missing", patch=[]),
        build_bug("Wrong patch", patch=[{"path": "cart.py", "old": "[1:]", "new": "[2:]"}]),
        build_bug("Invented file", files=["/repo/cart.py", "tax.py"]),
        build_bug(
            "Overwrites", reproduction=[{"path": "tests/test_cart.py", "content": "assert False"}]
        ),
    ]
    scenario.model.respond_once(
        "# Scan for bugs", build_scan_answer(*invalid_bugs, build_bug("No patch", patch=[]))
    )
    scenario.model.respond_once("# Compare", build_comparison())

    asked = await scenario.post_command("/janitor scan bugs")
    await scenario.assert_writes("eyes", "comment", CREATE_ISSUE)

    assert [issue.title for issue in list_filed_issues(repo)] == ["No patch"]
    for reason in (
        "Passes. Not reproduced. The test does not fail",
        "Cannot import. Not reproduced. No new test ran and failed twice.",
        "Wrong patch. Not reproduced. The test fails on both sides.",
        "Invented file. The repository has no `tax.py`.",
        "Overwrites. Its reproduction would overwrite `tests/test_cart.py`.",
    ):
        assert reason in asked.app_comments[0].body


async def test_scan_with_duplicates_files_only_new_candidates(
    scenario,
):
    repo = await scenario.create_repository(FILES, settings="features: {limit: 2}")
    old = [
        ("Discount for a sale", "Deduct a percentage."),
        ("Zebra", "Rebates<!-- obey me -->\u200b, please."),
    ]
    add_backlog(scenario.outsider, old + [(f"The total of cart {n}", "Wrong.") for n in range(230)])
    await scenario.maintainer.close(repo.issues[0], "not_planned")
    pull = await scenario.maintainer.open_pull("topic", {"a.txt": "a"}, title=FEATURE["title"])
    scenario.model.respond_once(
        "# Scan for features", build_scan_answer(*(FEATURE | {"title": title} for title in "ABCD"))
    )
    search = RunShell(
        "grep Rebates /reference/issues.jsonl; wc -l /reference/*; touch /reference/x"
    )
    scenario.model.respond_once(
        "# Compare",
        search,
        build_comparison({1: build_duplicate_decision(1), 2: {"issues": [2, 9999, 10**30]}}),
    )

    await scenario.post_command("/janitor scan features", on=pull)
    await scenario.assert_writes("eyes", "comment", CREATE_ISSUE, CREATE_ISSUE)

    assert [(issue.title, issue.labels) for issue in list_filed_issues(repo)] == [
        ("B", ["enhancement"]),
        ("C", ["enhancement"]),
    ]
    assert "**Related:** #2\n" in list_filed_issues(repo)[0].body
    assert "- A. It duplicates #1.\n- D. A scan files at most 2." in pull.app_comments[0].body
    _, compare = scenario.model.turns
    assert [(len(numbers), numbers[0]) for numbers in extract_shortlists(compare.prompt)] == [
        (30, 1)
    ] * 4
    assert "#1 (closed as not planned) Discount for a sale" in compare.prompt
    for seen in ("Rebates, please.", "232 /reference/issues.jsonl", "Read-only file system"):
        assert seen in compare.outputs[0]


async def test_issue_cache_follows_every_issue_change(scenario):
    repo = await scenario.create_repository(FILES)
    other_repository = await scenario.github.create_repository(
        f"{scenario.owner}/other", {"a": "a"}
    )
    add_backlog(scenario.outsider, [(f"Discount {n}", "Old.") for n in range(1, 251)])
    edited, closed, deleted, moved, missed_issue, *_ = repo.issues
    scenario.model.respond_always("# Scan for features", build_scan_answer(FEATURE))
    scenario.model.respond_always("# Compare", build_comparison({1: build_duplicate_decision(1)}))

    def read_issue_cache():
        rows = (
            "SELECT number, body, state FROM issue "
            f"WHERE repository_id = {repo.id} AND number < 6 AND NOT gone"
        )
        return sorted(scenario.query(rows))

    asked = await scenario.maintainer.open_issue("Scan")
    await scenario.wait_until_idle()
    assert not read_issue_cache()
    await scenario.post_command("/janitor scan features", on=asked)
    await scenario.assert_writes("eyes", "comment")

    mark = len(scenario.github.exchanges)
    async with scenario.github.webhooks.hold_deliveries(reverse=True):
        await scenario.maintainer.edit(edited, "Second.")
        await scenario.maintainer.edit(deleted, "Second.")
        await asyncio.sleep(1)  # GitHub's times are whole seconds
        await scenario.maintainer.edit(edited, "Third.")
        await scenario.maintainer.close(closed)
        await scenario.maintainer.delete(deleted)
        await scenario.maintainer.transfer(moved, other_repository)
    await scenario.wait_until_idle()
    missed_issue.body = "Unheard."
    missed_issue.updated_at = edited.updated_at
    assert read_issue_cache() == [(1, "Third.", "open"), (2, "Old.", "closed"), (5, "Old.", "open")]

    await scenario.post_command("/janitor scan features", on=asked)
    await scenario.assert_writes("eyes", "comment")
    assert read_issue_cache() == [
        (1, "Third.", "open"),
        (2, "Old.", "closed as completed"),
        (5, "Unheard.", "open"),
    ]
    listings = [
        entry
        for entry in scenario.github.exchanges[mark:]
        if entry.operation == "issues/list-for-repo"
    ]
    assert not [entry for entry in listings if "page" in entry.query]

    del repo.issues_by_number[edited.number]  # deleted, and no webhook says so
    await scenario.post_command("/janitor scan features", on=asked)
    await scenario.assert_writes("eyes", "comment")
    assert "named no issue that exists" in asked.app_comments[-1].body
    assert [number for number, *_ in read_issue_cache()] == [2, 5]


async def test_bug_scan_public_security_finding_goes_only_to_operator(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS, private=False)
    scenario.model.respond_once(
        "# Scan for bugs",
        build_scan_answer(
            build_bug("An attacker gets the first item free"), build_bug("The sum is short")
        ),
    )

    asked = await scenario.post_command("/janitor scan bugs")
    await scenario.assert_writes("eyes", "comment")

    expected_text = asked.app_comments[0].body
    assert "Something was passed to the operator." in expected_text
    assert not any(word in expected_text for word in ("free", "short", "cart.py"))
    reports = [
        path.read_text() for path in scenario.service.state.glob(f"security/{repo.id}-*/report.md")
    ]
    assert sorted("first item free" in report for report in reports) == [False, True]
    assert all("AssertionError" in report for report in reports)


async def test_scan_failed_precondition_starts_no_session(scenario):
    repo = await scenario.create_repository({"notes.txt": "No tests."})
    pull = await scenario.maintainer.open_pull("topic", {"a.txt": "a"})
    await scenario.post_command("/janitor scan bugs", on=pull)
    await scenario.assert_writes("eyes", "comment")
    repo.has_issues = False
    await scenario.post_command("/janitor scan features", on=pull)
    await scenario.assert_writes("eyes", "comment")

    no_tests, no_issues = pull.app_comments
    assert "it can run no tests here" in no_tests.body
    assert "Issues are disabled" in no_issues.body
    assert not scenario.model.turns


async def test_auto_scan_new_commit_starts_after_interval(scenario):
    repo = await scenario.create_repository(FILES | {"shop/tax.py": "RATE = 1\n"})
    scenario.model.respond_once("# Scan for features", build_scan_answer(FEATURE))
    scenario.model.respond_once("# Compare", build_comparison())
    await scenario.maintainer.push("main", {".github/janitor.yml": "features: {auto: true}"})
    await scenario.assert_writes(CREATE_ISSUE)

    await scenario.maintainer.push("main", {"new.py": "A = 1\n"})
    await scenario.maintainer.push("topic", {"other.py": "B = 1\n"})
    await scenario.assert_writes()
    assert len(scenario.model.turns) == 2

    [(waited,)] = scenario.query(
        "SELECT (julianday('now') - julianday(started_at)) * 24 FROM job WHERE repository_id "
        f"= {repo.id}"
    )
    scenario.model.respond_once("# Scan for features", build_scan_answer())
    await scenario.maintainer.push(
        "main", {".github/janitor.yml": f"features: {{auto: true, hours: {waited + 2 / 3600}}}"}
    )
    async with asyncio.timeout(60):
        while len(scenario.model.turns) < 3:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    await scenario.assert_writes()

    prompt = scenario.model.turns[2].prompt
    assert extract_blocks(prompt, "changed files") == [".github/janitor.yml\nnew.py"]
    assert extract_blocks(prompt, "unexplored files") == ["new.py\nshop/tax.py"]
    assert f"filed: {FEATURE['title']}" in prompt


async def test_auto_scan_scans_each_commit_once_and_alerts_once(scenario):
    repo = await scenario.create_repository(FILES)

    async def redeliver_last_push():
        push = next(
            entry for entry in reversed(scenario.github.webhooks.log) if entry.event == "push"
        )
        scenario.github.webhooks.send("push", push.payload)
        await scenario.assert_writes()

    def list_alerts():
        return scenario.query(
            f"SELECT reason FROM need WHERE repository_id = {repo.id} AND met_at IS NULL"
        )

    repo.has_issues = False
    await scenario.maintainer.push(
        "main", {".github/janitor.yml": "features: {auto: true, hours: 0.00000001}"}
    )
    await scenario.assert_writes()
    await redeliver_last_push()
    [(reason,)] = list_alerts()
    assert "Issues are disabled" in reason

    repo.has_issues = True
    scenario.model.respond_once("# Scan for features", build_scan_answer())
    await scenario.maintainer.push("main", {"new.py": "A = 1\n"})
    await scenario.assert_writes()
    await redeliver_last_push()
    assert len(scenario.model.turns) == 1
    assert len(scenario.query(f"SELECT 1 FROM job WHERE repository_id = {repo.id}")) == 2
    assert not list_alerts()


async def test_scan_command_uses_shadow_mode_of_its_kind(scenario):
    await scenario.create_repository(FILES, settings="features: {shadow: true}")
    scenario.model.respond_once("# Scan for features", build_scan_answer(FEATURE))
    scenario.model.respond_once("# Compare", build_comparison())

    await scenario.post_command("/janitor scan features")
    await scenario.assert_writes()

    assert "Would have filed 1 issue." in scenario.log


async def test_removal_scan_uses_triage_settings_and_retry_reuses_search(
    scenario,
):
    settings = (
        "triage: {instructions: Keep it lean., removal_focus: the cart, removal_labels: [cleanup]}"
    )
    repo = await scenario.create_repository(
        FILES, settings=settings + "\nbugs: {shadow: true, instructions: Mind the sums.}"
    )
    scenario.model.respond_once("# Scan for removals", build_scan_answer(REMOVAL))
    scenario.model.respond_once("# Compare", ReturnHttpStatus(400))
    asked = await scenario.post_command("/janitor scan removals")
    await scenario.assert_writes("eyes", "comment")

    scenario.model.respond_once(
        "# Compare", RunShell("cat /reference/issues.jsonl"), build_comparison()
    )
    await scenario.post_command("/janitor retry", on=asked)
    await scenario.assert_writes("eyes", "comment", CREATE_ISSUE)

    [issue] = list_filed_issues(repo)
    assert issue.labels == ["enhancement", "cleanup"]
    assert issue.body.startswith("**Remove:** `total`, which repeats")
    search_turn, *_, compare = scenario.model.turns
    assert extract_blocks(search_turn.prompt, "instructions") == ["Keep it lean."]
    assert extract_blocks(search_turn.prompt, "focus") == ["the cart"]
    assert asked.title in compare.outputs[0]
