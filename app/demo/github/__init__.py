"""A stateful, strict GitHub simulator on loopback, backed by real git repositories.

    async with SimulatedGitHub() as github:
        repo = await github.create_repository("acme/widgets", {"widgets.py": "..."})
        ...  # Start the service with github.api_url, .app.id, .private_key and .webhooks.secret.
        github.webhooks.url = f"{service_url}/webhook"
        maintainer = repo.add_user("maintainer", role="write")
        issue = await maintainer.open_issue("Tidy the widgets")
        await maintainer.comment(issue, "/janitor refactor")
        [pull] = await github.wait_until(lambda: repo.pulls)
        assert await repo.read_file(pull.head, "widgets.py") == b"..."

`routes` (the App's requests) and `user_actions` both call `activity`, which updates `state` and
sends webhooks built by `payloads`. A route, key or parameter that is not simulated fails the run.
"""

from app.demo.github.errors import ApiResponseError
from app.demo.github.exchange import RecordedExchange
from app.demo.github.hosted_repository import HostedRepository
from app.demo.github.simulator import SimulatedGitHub
from app.demo.github.state.behaviors import SimulatorBehaviorOptions, WriteLimit
from app.demo.github.state.git import FileWithMode
from app.demo.github.state.records import (
    SimulatedCheckRun,
    SimulatedComment,
    SimulatedIssue,
    SimulatedProtection,
    SimulatedPull,
    SimulatedReview,
    SimulatedReviewComment,
    SimulatedWorkflow,
)
from app.demo.github.user_actions import SimulatedCi, SimulatedUser

__all__ = [
    "ApiResponseError",
    "FileWithMode",
    "HostedRepository",
    "RecordedExchange",
    "SimulatedCheckRun",
    "SimulatedCi",
    "SimulatedComment",
    "SimulatedGitHub",
    "SimulatedIssue",
    "SimulatedProtection",
    "SimulatedPull",
    "SimulatedReview",
    "SimulatedReviewComment",
    "SimulatedUser",
    "SimulatedWorkflow",
    "SimulatorBehaviorOptions",
    "WriteLimit",
]
