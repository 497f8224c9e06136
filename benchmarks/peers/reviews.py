"""One review of a 20-file pull request with one finding, by Janitor and by PR-Agent in turn."""

import asyncio
import itertools
import time
from dataclasses import dataclass

from app.demo.github import SimulatedGitHub
from benchmarks.peers.servers import ServerProcess, start_pr_agent
from benchmarks.peers.table import compute_medians
from tests.support.packages import download_sdist, read_project_files
from tests.support.scenario import Scenario, start_harness
from tests.support.scripts.reviews import build_finding, script_review

PROJECTS = [("toolz", "1.2.0"), ("django", "5.2.7")]
FILES = 20
LATENCY = 0.05
SETTINGS = "verify: ci"  # no dependencies are installed, as PR-Agent installs none
TITLE = "The new name is never used"
PR_AGENTS_ANSWER = """\
review:
  estimated_effort_to_review_[1-5]: 1
  relevant_tests: "No"
  key_issues_to_review:
    - {{relevant_file: {path}, issue_header: Possible Bug, issue_content: {title},
       start_line: 1, end_line: 1}}
  security_concerns: "No"
"""
IDLE_SECONDS = 1  # seconds without a call, after which PR-Agent has finished


@dataclass
class ReviewTimings:
    """Times are in milliseconds from the command."""

    answer: float
    eyes: float
    model: float
    posted: float
    calls: int


class PullAuthor:
    """Opens pull requests that change the same files, each in a way of its own."""

    def __init__(self, person, files):
        self.person = person
        self.sources = dict(itertools.islice(filter(_is_source, files.items()), FILES))
        self.first = next(iter(self.sources))
        self._numbers = itertools.count(1)
        assert len(self.sources) == FILES

    async def open_pull(self):
        number = next(self._numbers)
        changed = {
            path: b"revision = %d\n%b" % (number, text) for path, text in self.sources.items()
        }
        return await self.person.open_pull(f"topic-{number}", changed)


def _is_source(file):
    path, text = file
    return path.endswith(".py") and text.strip()


async def measure_janitor_review(scenario, author, pull, latency=0.0):
    script_review(scenario.model, build_finding(TITLE, author.first, 1))
    await scenario.wait_until_idle()
    return await _measure_review(
        scenario.github,
        scenario.model,
        author,
        pull,
        "/janitor review",
        latency,
        scenario.wait_until_idle,
    )


async def measure_pr_agent_review(github, model, author, pull):
    async def wait_until_idle():
        while time.perf_counter() - github.exchanges[-1].finished < IDLE_SECONDS:  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    model.auxiliary_response = PR_AGENTS_ANSWER.format(path=author.first, title=TITLE)
    return await _measure_review(github, model, author, pull, "/review", LATENCY, wait_until_idle)


async def _measure_review(github, model, author, pull, command, latency, wait_until_idle):
    earlier = len(github.exchanges)
    deliveries = len(github.webhooks.log)
    turns = len(model.turns)

    def calls():
        return [exchange for exchange in github.exchanges[earlier:] if not exchange.is_git]

    def find_review_post():
        posts = (
            call for call in calls() if call.wrote and not call.operation.startswith("checks/")
        )
        return next((call for call in posts if TITLE in str(call.request)), None)

    github.faults.latency = latency
    started_at = time.perf_counter()
    await author.person.comment(pull, command)
    posted = await github.wait_until(find_review_post, timeout=120)
    await wait_until_idle()
    github.faults.latency = 0
    eyes = next(call for call in calls() if call.operation.startswith("reactions/"))
    first_request_at = (
        model.turns[turns].started if model.turns[turns:] else float("nan")
    )  # only an agent takes turns
    timestamps = (
        github.webhooks.log[deliveries].finished,
        eyes.finished,
        first_request_at,
        posted.finished,
    )
    return ReviewTimings(
        *((timestamp - started_at) * 1000 for timestamp in timestamps), calls=len(calls())
    )


async def measure(table, directory, rounds):
    # PR-Agent takes any address but api.github.com for an Enterprise Server's.
    async with (
        start_harness(directory, observer=None, enterprise=True) as harness,
        SimulatedGitHub(enterprise=True) as github,
        start_pr_agent(github, harness.service.model, directory) as peer,
    ):
        for number, project in enumerate(PROJECTS):
            files = read_project_files(download_sdist(*project))
            scenario = Scenario(harness.service, f"acme{number}")
            await scenario.create_repository(files, settings=SETTINGS)
            peer_repository = await github.create_repository(scenario.repo.full_name, files)
            ours = PullAuthor(scenario.maintainer, files)
            theirs = PullAuthor(peer_repository.add_user("maintainer", role="write"), files)
            for author in (
                ours,
                theirs,
            ):  # PR-Agent reads the last commit, which is not to be the whole tree
                await author.person.push("main", {"NEWS": "Later\n"})
            samples = []
            for _ in range(1 + rounds):
                our_review = await measure_janitor_review(
                    scenario, ours, await ours.open_pull(), LATENCY
                )
                pull = (
                    await theirs.open_pull()
                )  # unannounced, or it would be described, reviewed and improved
                github.webhooks.url = peer.webhook
                samples.append(
                    (
                        our_review,
                        await measure_pr_agent_review(github, scenario.model, theirs, pull),
                    )
                )
                github.webhooks.url = None
            ours, theirs = map(compute_medians, zip(*samples[1:], strict=True))
            tree = f"{project[0]} ({len(files):,} files)"
            table.compare(
                f"API calls for one review, {tree}",
                ours.calls,
                "PR-Agent",
                theirs.calls,
                at_most=0.5,
            )
            name = f"Command to posted review, {tree}"
            table.compare(name, ours.posted, "PR-Agent", theirs.posted, "ms", at_most=0.5)

        ours = ServerProcess.from_service(harness.service).get_memory_megabytes()
        table.compare(
            "Idle memory after those reviews",
            ours,
            "PR-Agent",
            peer.get_memory_megabytes(),
            "MB",
            at_most=1,
        )
