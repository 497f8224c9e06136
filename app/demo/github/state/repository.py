"""One repository's state."""

import asyncio
from fnmatch import fnmatchcase
from typing import Literal

from app.demo.github.state.accounts import (
    SimulatedAccount,
    SimulatedInstallation,
    SimulatedToken,
    get_current_time,
)
from app.demo.github.state.git import BareRepository
from app.demo.github.state.records import (
    SimulatedCheckRun,
    SimulatedCheckSuite,
    SimulatedIssue,
    SimulatedLabel,
    SimulatedProtection,
    SimulatedPull,
    SimulatedRule,
    SimulatedStatus,
    SimulatedWorkflow,
)
from app.demo.github.state.releases import TAG_REF_PREFIX, SimulatedRelease
lazy from app.demo.github.state.server_state import ServerState

BRANCH_REF_PREFIX = "refs/heads/"


class SimulatedRepository:
    def __init__(
        self,
        site: ServerState,
        owner: SimulatedAccount,
        name: str,
        *,
        private: bool,
        default_branch: str,
    ) -> None:
        self.site = site
        self.id = site.next_id()
        self.owner = owner
        self.name = name
        self.private = private
        self.default_branch = default_branch
        self.created_at = get_current_time()
        self.pushed_at = self.created_at
        self.archived = False
        self.deleted = False
        self.has_issues = True
        # If true, a private repository's rules and protection endpoints return 403.
        self.free_plan = False
        self.selected = True  # Whether the owner's installation includes this repository.
        self.parent: SimulatedRepository | None = None
        self.git = BareRepository(site.directory / f"{self.id}.git")
        self.lfs_objects: dict[str, bytes] = {}  # Keyed by SHA-256.
        self.refs_lock = asyncio.Lock()
        self.roles: dict[SimulatedAccount, str] = {}
        self.associations: dict[SimulatedAccount, str] = {}
        self.merge_methods = {"merge", "squash", "rebase"}
        self.squash_message: Literal["COMMIT_MESSAGES", "PR_BODY", "BLANK"] = "COMMIT_MESSAGES"
        self.rules: list[SimulatedRule] = []
        self.protections: dict[str, SimulatedProtection] = {}
        self.labels: dict[str, SimulatedLabel] = {}  # Keyed by lowercase name.
        self.issues_by_number: dict[int, SimulatedIssue] = {}
        # Deleted and transferred issues. Their numbers are not reused.
        self.removed_issue_count = 0
        self.transferred_issues: dict[int, SimulatedIssue] = {}  # By former number.
        self.async_merge_results: dict[str, dict[str, object]] = {}  # Keyed by UUID.
        self.check_suites: list[SimulatedCheckSuite] = []
        self.check_runs: list[SimulatedCheckRun] = []
        self.statuses: list[SimulatedStatus] = []
        self.workflows: list[SimulatedWorkflow] = []
        self.releases: list[SimulatedRelease] = []
        self.immutable_releases = False
        # Glob patterns of tags that a ruleset forbids Apps to create.
        self.restricted_tags: list[str] = []

    def __repr__(self) -> str:
        return f"<Repository {self.full_name}>"

    @property
    def full_name(self) -> str:
        return f"{self.owner.login}/{self.name}"

    @property
    def url(self) -> str:
        return f"{self.site.api_url}/repos/{self.full_name}"

    @property
    def html_url(self) -> str:
        return f"{self.site.url}/{self.full_name}"

    @property
    def clone_url(self) -> str:
        return f"{self.html_url}.git"

    @property
    def installation(self) -> SimulatedInstallation | None:
        return (
            self.site.installations.get(self.owner) if self.selected and not self.deleted else None
        )

    @property
    def branches(self) -> dict[str, str]:
        return {
            ref.removeprefix(BRANCH_REF_PREFIX): sha
            for ref, sha in self.git.refs.items()
            if ref.startswith(BRANCH_REF_PREFIX)
        }

    @property
    def next_number(self) -> int:
        return len(self.issues_by_number) + self.removed_issue_count + 1

    @property
    def tags(self) -> dict[str, str]:
        """The commit SHA of each tag."""
        refs = self.git.refs.items()
        return {
            ref.removeprefix(TAG_REF_PREFIX): self.git.tagged.get(sha, sha)
            for ref, sha in refs
            if ref.startswith(TAG_REF_PREFIX)
        }

    @property
    def issues(self) -> list[SimulatedIssue]:
        return [
            issue
            for issue in self.issues_by_number.values()
            if not isinstance(issue, SimulatedPull)
        ]

    @property
    def pulls(self) -> list[SimulatedPull]:
        return [
            issue for issue in self.issues_by_number.values() if isinstance(issue, SimulatedPull)
        ]

    @property
    def open_pulls(self) -> list[SimulatedPull]:
        return [pull for pull in self.pulls if pull.state == "open"]

    def list_rules(self, branch: str) -> list[SimulatedRule]:
        return [rule for rule in self.rules if fnmatchcase(branch, rule.branches)]

    def is_accessible_with(self, token: SimulatedToken | None) -> bool:
        if token is None or token.installation is not self.installation:
            return False
        return token.repository_ids is None or self.id in token.repository_ids

    async def read_file(self, ref: str, path: str) -> bytes | None:
        """Return the content of `path` at `ref`, or None if there is no such file."""
        commit = await self.git.resolve(ref)
        if commit is None:
            raise LookupError(f"{self.full_name} has no ref {ref!r}.")
        entry = await self.git.find_entry(commit, path)
        return await self.git.read_blob(entry.sha) if entry and entry.type == "blob" else None
