"""Authenticates with a remote repository, pushes to it, and classifies its errors."""

import base64
import hashlib
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from app.core.errors import JanitorError, OutageError
from app.git.command import GitCommandError, GitRunner, summarize_git_error

PushRejectionReason = Literal["moved", "workflows", "signatures", "rules"]

_ACCESS_DENIED_PATTERN = re.compile(
    r"could not read Username|Authentication failed|returned error: 40[134]"
    r"|repository .*not found|does not appear to be a git repository",
    re.IGNORECASE,
)
_NETWORK_ERROR_PATTERN = re.compile(
    r"unable to access|RPC failed|early EOF|unexpected disconnect|hung up unexpectedly"
    r"|expected flush|protocol error"
)
# A retry cannot fix these, as with a push that is too large.
_CLIENT_ERROR_PATTERN = re.compile(r"(HTTP|returned error:) 4(?!08|29)\d\d")
_SERVER_ERROR_PATTERN = re.compile(
    r"\[remote failure\]|\[remote rejected\] \((Internal Server Error|failure)\)"
)
_INVALID_REF_PATTERN = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[./]$")

WORKFLOW_CHECK_TIMEOUT_MESSAGE = (
    "Unable to determine if workflow can be created or updated due to timeout"
)
WORKFLOWS_REJECTION_CAUSE = (
    "The App has no permission to push `{branch}`, which edits a workflow or has one that "
    "differs from the default branch's."
)
WORKFLOWS_REJECTION_NEXT_STEP = (
    "Make that edit yourself, update the base branch's workflows, or grant the App the Workflows "
    "permission."
)

# Each rule is (reason, pattern, cause, next step). The first match applies, since GitHub also
# reports a missing signature as a rule violation.
_REJECTION_RULES: tuple[tuple[PushRejectionReason, str, str, str], ...] = (
    (
        "moved",
        r"\[rejected\]|non-fast-forward|cannot lock ref .* (but expected|reference already exists)",
        "Someone else pushed to `{branch}` in the meantime.",
        "Run the command again to work on top of their commits.",
    ),
    (
        "workflows",
        r"create or update workflow",
        WORKFLOWS_REJECTION_CAUSE,
        WORKFLOWS_REJECTION_NEXT_STEP,
    ),
    (
        "signatures",
        r"(verified|valid) signatures",
        "`{branch}` accepts only signed commits.",
        "Let the App bypass that rule, or exempt its branches.",
    ),
    (
        "rules",
        r"\[remote rejected\]",
        "The repository refused the push to `{branch}`: {detail}.",
        "Check the rules and protection that apply to that branch.",
    ),
)


class RemoteAccessDeniedError(JanitorError):
    """The repository is missing, or the token has no access. GitHub does not distinguish them."""

    costs_attempt = False


class RemoteUnreachableError(OutageError):
    """The network or the server failed, so a retry may succeed."""

    dependency = "github"


class PushRejectedError(JanitorError):
    def __init__(
        self, cause: str, next_step: str = "", reason: PushRejectionReason = "rules"
    ) -> None:
        super().__init__(cause, next_step)
        self.reason = reason


# Fetching, and pushing a given commit, are idempotent.
retry_if_unreachable = retry(
    retry=retry_if_exception_type(RemoteUnreachableError),
    stop=stop_after_attempt(3),
    wait=wait_exponential(multiplier=0.25),
    reraise=True,
)


@dataclass(frozen=True)
class GitRemote:
    url: str  # An HTTP(S) URL, or the path of a local checkout.
    token: Callable[[], Awaitable[str]] | None = None  # Called for each git command.
    config: Mapping[str, str] = field(default_factory=dict)  # Git settings for this remote.

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def cache_key(self) -> str:
        """A directory name. Authenticated and anonymous fetches use separate caches."""
        access = "private" if self.token else "public"
        return f"{access}-{hashlib.sha256(os.fsencode(self.url)).hexdigest()[:32]}"

    async def get_headers(self) -> dict[str, str]:
        """Return the HTTP headers that authenticate a request to this remote."""
        if self.token is None or self.is_local:
            return {}
        credentials = base64.b64encode(f"x-access-token:{await self.token()}".encode()).decode()
        return {"Authorization": f"Basic {credentials}"}

    async def create_authenticated_runner(self, git: GitRunner) -> GitRunner:
        """Return `git` configured to send the token in a header, and only to this origin."""
        git = git.with_config(self.config)
        if self.is_local:
            return git
        url = urlsplit(self.url)
        config_key = f"http.{url.scheme}://{url.netloc}/.extraHeader"
        for name, value in (await self.get_headers()).items():
            git = git.with_config({config_key: f"{name}: {value}"})
        return git

    def translate_error(self, error: GitCommandError) -> JanitorError:
        """Return an access or network error if `error` is one, and otherwise `error` itself."""
        if _ACCESS_DENIED_PATTERN.search(error.detail):
            return RemoteAccessDeniedError(
                f"The repository at {self.url} was not found, or access to it was refused.",
                "Check that it exists and that the App is installed on it, with the Contents "
                "permission.",
            )
        if _NETWORK_ERROR_PATTERN.search(error.detail) and not (
            self.is_local or _CLIENT_ERROR_PATTERN.search(error.detail)
        ):
            reason = summarize_git_error(error.detail).rpartition("': ")[2]
            return RemoteUnreachableError(
                f"The repository at {self.url} could not be reached: {reason}.",
                "Check the network and any proxy, then try again.",
            )
        return error


def is_valid_ref(name: str) -> bool:
    """Return whether git allows `name` as the full name of a ref."""
    return name.startswith("refs/") and not _INVALID_REF_PATTERN.search(name)


@retry_if_unreachable
async def push_commit(
    git: GitRunner, remote: GitRemote, commit: str, branch: str, *, replaces: str | None = None
) -> None:
    ref = f"refs/heads/{branch}"
    if not is_valid_ref(ref) or not commit.isalnum():  # A refspec could force or delete.
        raise JanitorError(f"`{commit}` cannot be pushed to `{branch}`: git allows no such name.")
    options = ["--porcelain"]
    if replaces and await get_remote_head(git, remote, branch) == replaces:
        options.append(f"--force-with-lease={ref}:{replaces}")
    git = await remote.create_authenticated_runner(git)
    try:
        output = await git("push", *options, "--", remote.url, f"{commit}:{ref}", ok=(0, 1))
    except GitCommandError as error:
        raise remote.translate_error(error) from None
    if output.exit_code == 0:
        return
    report = f"{output.text}\n{output.stderr}"
    if WORKFLOW_CHECK_TIMEOUT_MESSAGE in report:  # On a large repository, it can last for days.
        raise RemoteUnreachableError(
            "GitHub timed out while it checked the push for workflow changes. "
            "An App with the Workflows permission is exempt from that check.",
            "Try again later, or grant the App that permission.",
        )
    if _SERVER_ERROR_PATTERN.search(report):
        raise RemoteUnreachableError(
            f"The repository at {remote.url} failed to take a push.", "Try again later."
        )
    for reason, pattern, cause, next_step in _REJECTION_RULES:
        if re.search(pattern, report.replace(ref, "")):
            raise PushRejectedError(
                cause.format(branch=branch, detail=_extract_server_message(report)),
                next_step,
                reason,
            )
    raise remote.translate_error(GitCommandError("push", output.stderr))


async def get_remote_head(git: GitRunner, remote: GitRemote, branch: str) -> str | None:
    return (await list_remote_branches(git, remote, branch)).get(branch)


@retry_if_unreachable
async def list_remote_branches(git: GitRunner, remote: GitRemote, prefix: str) -> dict[str, str]:
    """Return the head of each branch whose name starts with `prefix`."""
    git = await remote.create_authenticated_runner(git)
    try:
        output = await git("ls-remote", "--heads", "--", remote.url, f"refs/heads/{prefix}*")
    except GitCommandError as error:
        raise remote.translate_error(error) from None
    heads = {}
    for line in filter(None, output.text.split("\n")):
        sha, _, branch = line.partition("\trefs/heads/")
        heads[branch] = sha
    return heads


def _extract_server_message(report: str) -> str:
    lines = re.findall(r"^remote: (?:error: |- )?(\S.*?)[. ]*$", report, re.MULTILINE)
    return "; ".join(lines or re.findall(r"\[remote rejected\] \((.*)\)", report))[:500]
