from datetime import date

import pytest

from app.domain.versions import parse_version_request
from app.git.command import GitRunner
from app.release.plan import plan_release
from app.release.unreleased_commits import (
    list_local_tags,
    read_unreleased_history,
    verify_tagged_version,
)
from tests.support.repositories.git import LocalRepo


class ReleasedProject:
    """A real repository whose releases are planned on 2027-03-02."""

    def __init__(self, directory):
        self.repo = LocalRepo.create(directory, {"main.c": "0"})
        self._git = GitRunner.create_isolated(directory / ".git")

    def add_release(self, version, files):
        """Commit and tag `files`, with `version` in place of each `OWN`."""
        self.repo.commit({path: text.replace("OWN", version) for path, text in files.items()})
        self.repo.git("tag", f"v{version}")

    async def prepare_release(self, files=None, request=""):
        """Commit a fix with `files`, then the plan's edits, which must be complete and valid."""
        self.repo.commit({"main.c": self.repo.head, **(files or {})}, "fix: handle empty input")
        history, plan = await self._create_plan(request)
        self.repo.commit(plan.edits, f"chore: release {plan.tag}")
        _, second_plan = await self._create_plan(request)
        assert (second_plan.tag, second_plan.edits) == (plan.tag, {})
        await verify_tagged_version(
            self._git,
            self.repo.head,
            plan.tag,
            previous=history.previous.name,
            previous_commit=history.base,
        )
        return plan

    async def _create_plan(self, request):
        tags = await list_local_tags(self._git)
        history = await read_unreleased_history(self._git, self.repo.head, tags)
        return history, plan_release(history, date(2027, 3, 2), parse_version_request(request))


@pytest.fixture
def released_project(tmp_path):
    return ReleasedProject(tmp_path / "project")
