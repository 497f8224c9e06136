"""Observes the behaviours of GitHub that its documentation leaves open.

Janitor is written to work either way. Each public method describes the assumed behaviour if it
finds that, and otherwise raises BehaviorDiffersError.
"""

import json
from collections import defaultdict
from contextlib import suppress
from itertools import takewhile

import httpx

from app.core.errors import JanitorError
from app.diagnostics.live.github_operations import CheckNotApplicableError, GitHubOperationChecks
from app.diagnostics.live.response_log import ResponseLog, read_json_field
from app.git.remote import WORKFLOW_CHECK_TIMEOUT_MESSAGE
from app.github.client import create_http_client
from app.github.errors import GitHubRefusedError
from app.github.rate_limits import is_rate_limit_response
from app.github.reads.repository import RepositoryApi
from app.github.registration import AppRegistration
from app.text.formatting import format_count

REJECTION_STATUSES = (401, 403, 404)
EXAMPLE_ORIGIN = "http://localhost:3000"


class BehaviorDiffersError(JanitorError):
    def __init__(self, cause: str) -> None:
        super().__init__(cause, "No action is needed unless another check failed.")


class GitHubBehaviorChecks:
    def __init__(
        self, github: RepositoryApi, operations: GitHubOperationChecks, response_log: ResponseLog
    ) -> None:
        self._github = github
        self._operations = operations
        self._response_log = response_log

    async def check_new_token(self) -> str:
        responses_by_token = defaultdict(list)
        for response in self._response_log.responses:
            responses_by_token[response.request.headers.get("authorization")].append(response)
        rejections = max(map(_list_initial_rejections, responses_by_token.values()), key=len)
        if rejections:
            raise BehaviorDiffersError(
                f"GitHub answered {rejections[0].status_code} to a new token "
                f"{format_count(len(rejections), 'time')} before it accepted it."
            )
        return "GitHub accepted each new token at once."

    async def check_missing_branch(self) -> str:
        """This runs before the head branch is created."""
        with suppress(GitHubRefusedError):
            await self._github.read_client.getitem(
                self._github.get_api_path("/branches/{branch}/protection"),
                {"branch": self._operations.head_branch},
            )
        response = self._response_log.list_responses("/protection")[-1]
        message = read_json_field(response, "message")
        observation = (
            "For a branch that does not exist, the protection endpoint answers "
            f'{response.status_code} "{message}".'
        )
        if response.status_code == 403:  # The account's plan or the App's permissions hide it.
            raise CheckNotApplicableError(observation)
        if message != "Branch not found":
            raise BehaviorDiffersError(observation)
        return observation

    async def check_commit_signature(self) -> str:
        response = self._response_log.list_responses("/git/commits")[-1]
        verification = read_json_field(response, "verification") or {}
        if not verification.get("verified"):
            raise BehaviorDiffersError(
                "GitHub did not sign the App's API commit, so Janitor cannot deliver to a branch "
                "that requires signatures."
            )
        return "GitHub signed the App's API commit."

    async def check_workflow_timeout(self) -> str:
        outputs = self._operations.push_outputs
        if timeout_count := sum(
            WORKFLOW_CHECK_TIMEOUT_MESSAGE in output.text for output in outputs
        ):
            raise BehaviorDiffersError(
                "GitHub's check of a push for workflow changes timed out "
                f"{format_count(timeout_count, 'time')}."
            )
        if self._github.token.has_permission("workflows=write"):
            raise CheckNotApplicableError(
                "Not tested: an App with the Workflows permission is exempt from this check."
            )
        if not any(output.exit_code == 0 for output in outputs):
            raise CheckNotApplicableError("Not tested: nothing was pushed with git.")
        return "GitHub checked the push for workflow changes without a timeout."

    async def check_new_pull(self) -> str:
        responses = self._response_log.list_responses(f"/pulls/{self._operations.pull_number}")
        if rejections := _list_initial_rejections(responses):
            raise BehaviorDiffersError(
                f"GitHub answered {rejections[0].status_code} for the new pull request "
                f"{format_count(len(rejections), 'time')} before it returned it."
            )
        return "The pull request could be read as soon as it was opened."

    async def check_resolved_by(self) -> str:
        """The last query is the one that read the resolved thread."""
        response = self._response_log.list_responses("/graphql")[-1]
        if errors := read_json_field(response, "errors"):
            raise BehaviorDiffersError(
                "`resolvedBy` gives a partial error for a thread that an App resolved: "
                f'"{errors[0].get("message")}"'
            )
        return "`resolvedBy` gives no error for a thread that an App resolved."

    async def check_write_limits(self) -> str:
        """This never passes: only reaching the limits would confirm them."""
        if rejections := list(filter(_is_write_limit_response, self._response_log.responses)):
            raise BehaviorDiffersError(
                f"GitHub's rate limit for writes rejected {rejections[0].url.path}, although this "
                "check makes few writes. The limit is lower than documented, or other work of "
                "this installation has used it up."
            )
        raise CheckNotApplicableError(
            "Not tested: reaching the limits of 80 writes a minute and 500 an hour would block "
            "the App. They rejected none of this check's writes."
        )

    async def check_manifest_form(self) -> str:
        """Compare two anonymous posts. Only a signed-in user's confirmation creates an App."""
        null_status = await self._post_manifest("null")
        origin_status = await self._post_manifest(EXAMPLE_ORIGIN)
        if null_status == httpx.codes.OK:
            return "The App manifest form accepts `Origin: null`."
        if httpx.codes.is_client_error(null_status) and not httpx.codes.is_error(origin_status):
            raise BehaviorDiffersError(
                f"The App manifest form answers {null_status} to `Origin: null`. "
                "Setup sends its real origin."
            )
        raise CheckNotApplicableError(
            f"Without a sign-in, the App manifest form answers {null_status} to `Origin: null` "
            f"and {origin_status} to a real origin, which Setup sends."
        )

    async def _post_manifest(self, origin: str) -> int:
        registration = AppRegistration(
            name="Janitor doctor",
            organisation=None,
            workflows=False,
            api_url=self._github.read_client.base_url,
            public_url=None,
            origin=EXAMPLE_ORIGIN,
        )
        try:
            async with create_http_client() as http:
                response = await http.post(
                    registration.form_url,
                    data={"manifest": json.dumps(registration.build_manifest())},
                    headers={"origin": origin},
                    follow_redirects=False,
                )
        except httpx.HTTPError as error:
            raise CheckNotApplicableError(
                f"The App manifest form could not be reached ({type(error).__name__})."
            ) from None
        return response.status_code


def _is_write_limit_response(response: httpx.Response) -> bool:
    is_quota_exhausted = response.headers.get("x-ratelimit-remaining") == "0"
    if response.request.method == "GET" or is_quota_exhausted:
        return False
    return is_rate_limit_response(response, is_graphql=response.url.path.endswith("/graphql"))


def _list_initial_rejections(responses: list[httpx.Response]) -> list[httpx.Response]:
    return list(takewhile(lambda response: response.status_code in REJECTION_STATUSES, responses))
