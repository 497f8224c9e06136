"""Model scripts for `implement`, and helpers that bring a pull request to the merge gate.

script_implement(model, *FIX_WITH_TEST)  # For a repository created from BUGGY_PROJECT.
"""

import asyncio
import time

from app.demo.model import WriteFiles
from tests.support.scripts.reviews import BUGGY_CART, CART, PROJECT, REPRODUCTION

BUGGY_PROJECT = PROJECT | {"cart.py": BUGGY_CART}
REGRESSION_TEST = WriteFiles({file["path"]: file["content"] for file in REPRODUCTION})
FIX_WITHOUT_TEST = WriteFiles({"cart.py": CART})
FIX_WITH_TEST = (FIX_WITHOUT_TEST, REGRESSION_TEST)
SOLVED_ANSWER = {
    "outcome": "done",
    "title": "Count the first price",
    "description": "The loop began at the second item.",
}
PLAIN_FILES = {"a.txt": "one\n"}
MANUAL_MERGE_SETTINGS = "merge: {policy: manual, wait_for_checks: 0}\n"


def script_implement(model, *edits, answer=SOLVED_ANSWER):
    model.respond_always("# Resolve the issue", *(edits or FIX_WITH_TEST), answer)
    model.respond_always("# Make the fix provable", answer)


async def wait_for_next_second():
    """GitHub's timestamps have whole seconds, so events in the same second have no order."""
    await asyncio.sleep(1.01 - time.time() % 1)


async def waive_reviews(scenario, *pulls):
    """Pass the review check of `pulls` without an agent session."""
    await scenario.wait_until_idle()
    await wait_for_next_second()
    for pull in pulls:
        await scenario.maintainer.comment(pull, "/janitor waive Read it.")
    await scenario.wait_until_idle()
    scenario.take_new_writes()


async def open_mergeable_pull(scenario, settings=MANUAL_MERGE_SETTINGS, files=None, *, green=True):
    await scenario.create_repository(PLAIN_FILES, settings=settings)
    pull = await scenario.maintainer.open_pull("topic", files or {"b.txt": "two\n"})
    await scenario.repo.get_or_create_ci().report_check(
        pull.head_sha, "test", "success" if green else None
    )
    await waive_reviews(scenario, pull)
    return pull


async def request_merge(scenario, pull):
    await scenario.post_command(f"/janitor merge {pull.head_sha[:7]}", on=pull)
    await scenario.wait_until_idle()


def list_gate_comments(pull):
    return [comment.body for comment in pull.app_comments if comment.body.startswith("**merge**")]


def require_checks(repo, *names, strict=False):
    checks = [{"context": name} for name in names]
    repo.add_rule(
        "required_status_checks",
        "main",
        required_status_checks=checks,
        strict_required_status_checks_policy=strict,
    )


def require_reviews(repo, approvals=0, *, threads=False, **extra_parameters):
    disabled_options = (
        "dismiss_stale_reviews_on_push",
        "require_code_owner_review",
        "require_last_push_approval",
    )
    demands = {
        "required_approving_review_count": approvals,
        "required_review_thread_resolution": threads,
    }
    repo.add_rule(
        "pull_request",
        "main",
        **dict.fromkeys(disabled_options, False) | demands | extra_parameters,
    )


def require_queue(repo):
    sizes = ("max_entries_to_build", "max_entries_to_merge", "min_entries_to_merge")
    times = ("check_response_timeout_minutes", "min_entries_to_merge_wait_minutes")
    parameters = dict.fromkeys((*sizes, *times), 1) | {
        "grouping_strategy": "ALLGREEN",
        "merge_method": "MERGE",
    }
    repo.add_rule("merge_queue", "main", **parameters)
