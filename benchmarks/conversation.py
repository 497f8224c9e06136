"""Counts the agent sessions and API calls of mentions and of replies under a finding."""

import tempfile
from pathlib import Path

from tests.support.scenario import Scenario, start_harness
from tests.support.scripts.reviews import BUG, open_labelled_pull, script_review

# For each post: its description, its text, and the number of sessions that it should start.
COMMENTS = (
    ("a known command", "Thanks! @janitor status", 0),
    ("a typo", "@janitor reveiw", 0),
    ("a known command with an agent", "@janitor ask why is the total wrong?", 1),
    ("a question in plain language", "@janitor why is the total wrong?", 1),
)
REPLIES = (
    ("thanks under a finding", "Thanks, good catch!", 0),
    ("a reply that withdraws a finding", "The first entry is a header.", 1),
)


async def run(report):
    with tempfile.TemporaryDirectory() as directory:
        async with start_harness(Path(directory), observer=None) as harness:
            scenario = Scenario(harness.service, "acme0")
            model = scenario.model
            script_review(model, BUG)
            model.respond_always("# Answer the question", {"answer": "It skips a price."})
            model.respond_always("# Respond", {"reply": "It skips a price."})
            model.respond_always("# Answer in the thread", {"action": "withdraw", "reply": "So."})
            pull = await open_labelled_pull(scenario, settings="test: ''")
            await scenario.wait_until_idle()
            for name, text, session_count in COMMENTS:
                post = scenario.maintainer.comment(pull, text)
                await _measure_post(scenario, report, name, post, session_count)
            for name, text, session_count in REPLIES:
                post = scenario.maintainer.reply(pull.review_comments[0], text)
                await _measure_post(scenario, report, name, post, session_count)


async def _measure_post(scenario, report, name, post, expected_session_count):
    turn_count = len(scenario.model.turns)
    exchange_count = len(scenario.github.exchanges)
    await post
    await scenario.wait_until_idle()
    sessions = {turn.session for turn in scenario.model.turns[turn_count:]}
    report.record_figure(
        f"{name}: sessions",
        len(sessions),
        at_least=expected_session_count,
        at_most=expected_session_count,
    )
    report.record_figure(f"{name}: GitHub calls", len(scenario.github.exchanges) - exchange_count)
