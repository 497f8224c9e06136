"""Counts the API calls and the prompt characters that a discussion adds to a job."""

import tempfile
from pathlib import Path

from app.demo.github.state.records import SimulatedComment
from tests.support.scenario import Scenario, start_harness

# Each size is a number of comments, authors, review threads and linked issues.
SIZES = ((0, 0, 0, 0), (10, 3, 2, 1), (2000, 300, 150, 20))
MAX_CONTEXT_CALLS = 2


async def run(report):
    with tempfile.TemporaryDirectory() as directory:
        async with start_harness(Path(directory), observer=None) as harness:
            other_call_counts = []
            for index, size in enumerate(SIZES):
                scenario = Scenario(harness.service, f"acme{index}")
                other_call_counts.append(await _measure_job(scenario, report, *size))
    report.record_figure(
        "growth of the job's other API calls with the discussion",
        max(other_call_counts) - other_call_counts[0],
        at_most=0,
    )


async def _measure_job(scenario, report, comment_count, author_count, thread_count, link_count):
    """Return the number of API calls of `/janitor ask` that do not read its discussion."""
    pull = await _create_pull(scenario, comment_count, author_count, thread_count, link_count)
    scenario.model.respond_once("# Answer", {"answer": "Yes."})
    start_index = len(scenario.github.exchanges)
    await scenario.post_command("/janitor ask is it ready?", on=pull)
    await scenario.wait_until_idle()

    calls = [call for call in scenario.github.exchanges[start_index:] if not call.is_git]
    context_call_count = sum(map(_is_context_call, calls))
    name = f"{comment_count:,} comments, {thread_count} threads, {link_count} links"
    report.record_figure(
        f"{name}: calls for context", context_call_count, at_most=MAX_CONTEXT_CALLS
    )
    report.record_figure(f"{name}: prompt", len(scenario.model.turns[-1].prompt), "characters")
    return len(calls) - context_call_count


async def _create_pull(scenario, comment_count, author_count, thread_count, link_count):
    repo = await scenario.create_repository({"a.txt": "old\n"}, settings="test: ''")
    issues = [await scenario.outsider.open_issue(f"Issue {index}") for index in range(link_count)]
    pull = await scenario.maintainer.open_pull("topic", {"a.txt": "new\n"}, body="Fixes #1")
    authors = [
        repo.add_user(f"user{index}", role="write" if index % 2 else "read")
        for index in range(author_count)
    ]
    for index in range(comment_count):
        body = f"Remark {index} is about #{issues[index % link_count].number}. " + "Text. " * 50
        author = authors[index % author_count].account
        pull.comments.append(
            SimulatedComment(repository=repo, issue=pull, author=author, body=body)
        )
    if thread_count:
        comments = [("a.txt", 1, f"Thread {index}.") for index in range(thread_count)]
        await scenario.outsider.review(pull, "Some remarks.", comments=comments)
    await scenario.wait_until_idle()
    return pull


def _is_context_call(call):
    return call.operation == "graphql" and call.request["query"].startswith("query Discussion")
