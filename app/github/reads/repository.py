"""Typed reads of one repository."""

import asyncio
import base64
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from app.core.model import Model
from app.core.requests import Actor, Repository
from app.github.client import TOKEN_REJECTED_MESSAGE, GitHubClient, get_web_url
from app.github.errors import GitHubNotFoundError, GitHubRefusedError, GitHubUnavailableError
from app.github.models import (
    AppIdentity,
    CheckRun,
    DirectoryEntry,
    GitHubPost,
    Issue,
    Pull,
    PullReview,
    RepositoryDetails,
)
from app.github.reads.branch_rules import BranchRules
from app.github.reads.pull_cache import PullCache
from app.github.reads.workflow_runs import WorkflowRunCache
from app.github.tokens import InstallationToken


class RepositoryApi:
    """Reads one repository with an installation token that is scoped to it."""

    def __init__(
        self,
        repository: Repository,
        app: AppIdentity,
        *,
        token: InstallationToken,
        read_client: GitHubClient,
        write_client: GitHubClient,
        installation_id: int,
        pull_cache: PullCache | None = None,
        workflow_runs: WorkflowRunCache | None = None,
    ) -> None:
        self.repository = repository
        self.app = app
        self.token = token
        self.read_client = read_client
        self.write_client = write_client  # Only the outbox may use it.
        self.installation_id = installation_id
        self._pull_cache = pull_cache or PullCache()
        self.workflow_runs = workflow_runs or WorkflowRunCache()

    def get_api_path(self, path: str = "") -> str:
        return f"/repos/{self.repository.full_name}{path}"

    @property
    def web_url(self) -> str:
        return f"{get_web_url(self.read_client.base_url)}/{self.repository.full_name}"

    async def refresh_repository(self) -> None:
        """Reload `repository`, whose name or default branch may have changed."""
        self.repository = (await self.fetch_model(RepositoryDetails, "")).to_repository()

    async def can_write(self, login: str) -> bool:
        try:
            response = await self.read_client.getitem(
                self.get_api_path("/collaborators/{login}/permission"), {"login": login}
            )
        except GitHubNotFoundError as error:
            # For a login that does not exist, the message is "... is not a user".
            if self.token.is_new and _is_bare_not_found(error):
                raise GitHubUnavailableError(TOKEN_REJECTED_MESSAGE) from error
            return False
        return response["permission"] in ("admin", "write")

    async def filter_writers(self, people: Iterable[Actor]) -> set[str]:
        """Return the logins of the non-bot users in `people` who have write access."""
        logins = list({person.login for person in people if not person.is_bot})
        permissions = await asyncio.gather(*map(self.can_write, logins))
        return {login for login, is_writer in zip(logins, permissions, strict=True) if is_writer}

    async def fetch_issue(self, number: int) -> Issue:
        """Fetch issue `number`. One that was transferred raises GitHubNotFoundError."""
        issue = await self.fetch_model(Issue, f"/issues/{number}")
        if not await self._is_own_url(issue.repository_url):
            raise GitHubNotFoundError(404, f"#{number} was transferred to another repository.")
        return issue

    async def fetch_pull(self, number: int) -> Pull:
        return await self.fetch_model(Pull, f"/pulls/{number}")

    async def list_changed_paths(self, number: int) -> set[str]:
        pages = self.read_client.getiter(self.get_api_path(f"/pulls/{number}/files?per_page=100"))
        return {
            file[name]
            async for file in pages
            for name in ("filename", "previous_filename")
            if file.get(name)
        }

    async def list_pulls_from_branch(self, branch: str) -> list[Pull]:
        return await self.list_models(
            Pull, "/pulls", head=f"{self.repository.owner}:{branch}", state="all"
        )

    async def list_comments(self, number: int, since: datetime | None = None) -> list[GitHubPost]:
        return await self.list_models(
            GitHubPost, f"/issues/{number}/comments", since=format_timestamp(since)
        )

    async def list_reviews(self, number: int) -> list[GitHubPost]:
        return await self.list_models(GitHubPost, f"/pulls/{number}/reviews")

    async def has_human_review(self, number: int) -> bool:
        return any(not review.user.to_actor().is_bot for review in await self.list_reviews(number))

    async def list_effective_reviews(self, number: int) -> list[PullReview]:
        """Return each reviewer's latest review.

        A comment-only review does not withdraw an approval or a change request, so it is ignored.
        """
        reviews = await self.list_models(PullReview, f"/pulls/{number}/reviews")
        latest_by_login = {
            review.user.login: review
            for review in reviews
            if review.state not in ("COMMENTED", "PENDING")
        }
        return list(latest_by_login.values())

    async def list_change_requests(self, number: int) -> list[GitHubPost]:
        reviews = await self.list_effective_reviews(number)
        return [review for review in reviews if review.state == "CHANGES_REQUESTED"]

    async def list_review_comments(
        self, number: int, since: datetime | None = None
    ) -> list[GitHubPost]:
        return await self.list_models(
            GitHubPost, f"/pulls/{number}/comments", since=format_timestamp(since)
        )

    async def fetch_check_run(self, run_id: int) -> CheckRun:
        return await self.fetch_model(CheckRun, f"/check-runs/{run_id}")

    async def list_check_runs(self, sha: str, **filters: str) -> list[CheckRun]:
        return await self.list_models(
            CheckRun, f"/commits/{sha}/check-runs", "check_runs", **filters
        )

    async def list_directory(self, path: str, ref: str | None = None) -> list[DirectoryEntry]:
        """List `path` at `ref`, or on the default branch. A missing directory is empty."""
        try:
            listing = await self.read_client.getitem(
                self.get_api_path(f"/contents/{path}".rstrip("/") + "{?ref}"), {"ref": ref}
            )
        except GitHubNotFoundError as error:
            if self.token.is_new and _is_bare_not_found(error):
                await self._confirm_absence(path, ref)
            return []
        if not isinstance(listing, list):  # `path` is a file.
            return []
        return [DirectoryEntry.model_validate(entry) for entry in listing]

    async def _confirm_absence(self, path: str, ref: str | None) -> None:
        """Raise GitHubUnavailableError unless the listing of the parent directory lacks `path`."""
        if path:
            siblings = await self.list_directory(path.rpartition("/")[0], ref)
            if not any(entry.path == path and entry.type == "dir" for entry in siblings):
                return
        raise GitHubUnavailableError(TOKEN_REJECTED_MESSAGE)

    async def fetch_blob(self, sha: str) -> bytes:
        return base64.b64decode(
            (await self.read_client.getitem(self.get_api_path(f"/git/blobs/{sha}")))["content"]
        )

    async def fetch_branch_head(self, branch: str) -> str | None:
        reference = await self.fetch_optional_json(
            "/git/ref/heads{/parts*}", parts=branch.split("/")
        )
        return reference["object"]["sha"] if reference else None

    async def fetch_branch_rules(self, branch: str) -> BranchRules:
        """Return the rules of `branch`.

        Raises GitHubRefusedError if the App may not read them, which does not mean that there are
        none.
        """
        return BranchRules.from_responses(
            *await asyncio.gather(self._fetch_rules(branch), self._fetch_protection(branch))
        )

    async def requires_signatures(self, branch: str) -> bool:
        return (await self.fetch_branch_rules(branch)).signatures

    async def fetch_required_checks(self, branch: str) -> frozenset[str]:
        return (await self.fetch_branch_rules(branch)).checks

    async def fetch_bot_user_id(self) -> int:
        return int(
            (await self.read_client.getitem("/users/{login}", {"login": self.app.login}))["id"]
        )

    async def fetch_model[M: Model](self, model_class: type[M], path: str) -> M:
        """Fetch `path`, which is relative to the repository, and parse it as `model_class`."""
        model = model_class.model_validate(await self.read_client.getitem(self.get_api_path(path)))
        if isinstance(model, Pull):
            self._pull_cache.add_pull(model)
        return model

    def get_cached_pull(self, number: int) -> Pull | None:
        """Return the pull request if it was fetched in the last few seconds.

        It may be stale, so no write may depend on it.
        """
        return self._pull_cache.get_pull(self.repository.id, number)

    async def list_models[M: Model](
        self, model_class: type[M], path: str, items_key: str | None = None, **query: str | None
    ) -> list[M]:
        """Fetch all pages of `path`. `items_key` names the list in a response that is an object."""
        parameters = {"per_page": "100"} | {
            name: value for name, value in query.items() if value is not None
        }
        pages = self.read_client.getiter(
            self.get_api_path(path + "{?query*}"), {"query": parameters}, iterable_key=items_key
        )
        return [model_class.model_validate(item) async for item in pages]

    async def _is_own_url(self, repository_url: str) -> bool:
        """Return whether the API URL `repository_url` is this repository's, even after a rename."""
        if repository_url.lower().endswith(self.get_api_path().lower()):
            return True
        await self.refresh_repository()
        return repository_url.lower().endswith(self.get_api_path().lower())

    async def _fetch_rules(self, branch: str) -> list[Any]:
        pages = self.read_client.getiter(
            self.get_api_path("/rules/branches/{branch}?per_page=100"), {"branch": branch}
        )
        try:
            return [rule async for rule in pages]
        except GitHubRefusedError as error:
            if _is_absence_error(error):  # Enterprise Server versions without rulesets return 404.
                return []
            raise

    async def _fetch_protection(self, branch: str) -> Any:
        try:
            return await self.read_client.getitem(
                self.get_api_path("/branches/{branch}/protection"), {"branch": branch}
            )
        except GitHubRefusedError as error:
            if not _is_absence_error(error):
                raise
            # An unprotected branch gives "Branch not protected". "Not Found" may hide protection,
            # unless the branch does not exist.
            if not _is_bare_not_found(error):
                return {}
            if await self.fetch_branch_head(branch) is None:
                return {}
            raise

    async def fetch_optional_json(self, path: str, **variables: str | list[str]) -> Any:
        """Fetch `path`, or return None if the resource does not exist."""
        try:
            return await self.read_client.getitem(self.get_api_path(path), variables)
        except GitHubRefusedError as error:
            if _is_absence_error(error) or error.status == 409:  # 409: the repository is empty.
                return None
            raise


def format_timestamp(timestamp: datetime | None) -> str | None:
    return timestamp.strftime("%Y-%m-%dT%H:%M:%SZ") if timestamp else None


def _is_bare_not_found(error: GitHubRefusedError) -> bool:
    """Return whether `error` is the 404 that GitHub also sends to hide a resource."""
    return error.cause.endswith(": Not Found.")


def _is_absence_error(error: GitHubRefusedError) -> bool:
    """Return whether `error` means that the resource does not exist.

    GitHub responds with 403 if the account's plan lacks a feature, such as branch rules.
    """
    return error.status == 404 or "Upgrade to GitHub" in error.cause
