"""Ref updates: the rules that reject them, and their side effects."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from app.demo.github.activity import checks, issues, pulls, workflows
from app.demo.github.activity.events import emit_event, is_subscribed
from app.demo.github.payloads import accounts, commits
from app.demo.github.state.accounts import (
    SimulatedAccount,
    SimulatedToken,
    get_current_time,
    has_permission,
)
from app.demo.github.state.git import ZERO_SHA
from app.demo.github.state.records import SimulatedProtection
from app.demo.github.state.releases import TAG_REF_PREFIX
from app.demo.github.state.repository import BRANCH_REF_PREFIX, SimulatedRepository

_MAX_COMMITS = 2048
_UNSIGNED_MESSAGE = "Commits must have verified signatures."
_PULL_REQUIRED_MESSAGE = "Changes must be made through a pull request."
_FORCE_PUSH_MESSAGE = "Cannot force-push to this branch"
_CREATION_MESSAGE = "Cannot create ref due to creations being restricted."
_DELETION_MESSAGE = "Cannot delete this branch"
_WORKFLOWS_DIRECTORY = ".github/workflows/"
_WORKFLOW_TIMEOUT_MESSAGE = (
    "Unable to determine if workflow can be created or updated due to timeout; "
    "`workflows` scope may be required."
)


@dataclass(frozen=True)
class PushViolation:
    source: Literal["workflows", "ruleset", "protection"]
    reason: str


def consume_workflow_check_timeout(
    repo: SimulatedRepository, token: SimulatedToken
) -> PushViolation | None:
    """Return the rejection of a git push whose workflow check times out, if one is due."""
    behaviors = repo.site.behaviors
    if not behaviors.workflow_check_timeouts or has_permission(
        token.permissions, "workflows=write"
    ):
        return None
    behaviors.workflow_check_timeouts -= 1
    return PushViolation("workflows", _WORKFLOW_TIMEOUT_MESSAGE)


async def find_violation(
    repo: SimulatedRepository,
    token: SimulatedToken,
    ref: str,
    new_sha: str,
    env: Mapping[str, str] | None = None,
) -> PushViolation | None:
    """Return the rule that forbids the App to set `ref` to `new_sha`, if any.

    `env` gives git access to quarantined objects that are not in the repository yet.
    """
    git = repo.git
    old_sha = git.refs.get(ref)
    branch = ref.removeprefix(BRANCH_REF_PREFIX)
    is_deletion = new_sha == ZERO_SHA
    new_commits = [] if is_deletion else await git.log(new_sha, "--not", "--branches", env=env)
    if not has_permission(token.permissions, "workflows=write"):
        paths = [path for commit in new_commits for path in commit.changes]
        if old_sha is None and not is_deletion and ref.startswith(BRANCH_REF_PREFIX):
            paths += await _list_workflows_unlike_default_branch(repo, new_sha, env)
        for path in paths:
            if path.startswith(_WORKFLOWS_DIRECTORY):
                reason = (
                    f"refusing to allow a GitHub App to create or update workflow `{path}` "
                    "without `workflows` permission"
                )
                return PushViolation("workflows", reason)

    if any(fnmatchcase(ref, TAG_REF_PREFIX + pattern) for pattern in repo.restricted_tags):
        return PushViolation("ruleset", _CREATION_MESSAGE)
    rule_types = {rule.type for rule in repo.list_rules(branch)}
    protection = repo.protections.get(branch)
    if not ref.startswith(BRANCH_REF_PREFIX) or not (rule_types or protection):
        return None

    is_update = old_sha is not None and not is_deletion
    pushed_commits = new_commits
    is_forced = False
    if is_update:
        pushed_commits = await git.log(f"{old_sha}..{new_sha}", env=env)
        is_forced = bool(await git.log("-1", f"{new_sha}..{old_sha}", env=env))
    is_unsigned = any(commit.sha not in repo.site.verified_commits for commit in pushed_commits)
    # Each rule type, whether this update violates it, and GitHub's message.
    conditions = (
        ("creation", old_sha is None, _CREATION_MESSAGE),
        ("deletion", is_deletion, _DELETION_MESSAGE),
        ("update", is_update, "Cannot update this protected ref."),
        ("non_fast_forward", is_forced, _FORCE_PUSH_MESSAGE),
        ("pull_request", is_update, _PULL_REQUIRED_MESSAGE),
        ("merge_queue", is_update, "Changes must be made through the merge queue"),
        ("required_status_checks", is_update, "Required status checks are expected."),
        ("required_signatures", is_unsigned, _UNSIGNED_MESSAGE),
    )
    for rule_type, is_violated, message in conditions:
        if not is_violated:
            continue
        if rule_type in rule_types:
            return PushViolation("ruleset", message)
        if protection and rule_type in _to_rule_types(protection):
            return PushViolation("protection", message)
    return None


async def update_ref(
    repo: SimulatedRepository, actor: SimulatedAccount, ref: str, new_sha: str
) -> None:
    """Set `ref` to `new_sha` and run the side effects. The caller holds `repo.refs_lock`."""
    old_sha = repo.git.refs.get(ref, ZERO_SHA)
    await repo.git.set_ref(ref, new_sha)
    await handle_ref_update(repo, actor, ref, old_sha, new_sha)


async def handle_ref_update(
    repo: SimulatedRepository, actor: SimulatedAccount, ref: str, old_sha: str, new_sha: str
) -> None:
    """Send webhooks, trigger workflows and synchronize pull requests after `ref` changed."""
    if old_sha == new_sha:
        return
    repo.pushed_at = get_current_time()
    if (
        ref.startswith(BRANCH_REF_PREFIX)
        and repo.default_branch not in repo.branches
        and new_sha != ZERO_SHA
    ):
        # As on GitHub, the first branch of an empty repository becomes its default branch.
        repo.default_branch = ref.removeprefix(BRANCH_REF_PREFIX)
        await repo.git.run("symbolic-ref", "HEAD", ref)
    if is_subscribed(repo, "push"):
        await _emit_push_event(repo, actor, ref, old_sha, new_sha)
    if ref.startswith(TAG_REF_PREFIX) and new_sha != ZERO_SHA:
        await workflows.trigger_workflows(repo, "push", ref.removeprefix(TAG_REF_PREFIX))
    if not ref.startswith(BRANCH_REF_PREFIX):
        return
    branch = ref.removeprefix(BRANCH_REF_PREFIX)
    for pull in repo.open_pulls + (repo.parent.open_pulls if repo.parent else []):
        is_head = (pull.source, pull.head) == (repo, branch)
        if new_sha == ZERO_SHA and (is_head or (pull.repository, pull.base) == (repo, branch)):
            issues.set_state(pull, actor, "closed")
        elif is_head:
            await pulls.synchronize_pull(pull, actor)
    if (
        new_sha != ZERO_SHA
        and repo.installation
        and has_permission(repo.installation.permissions, "checks=write")
    ):
        checks.emit_suite_event(
            checks.get_or_create_suite(repo, repo.site.app, new_sha), "requested", actor
        )


async def _list_workflows_unlike_default_branch(
    repo: SimulatedRepository, sha: str, env: Mapping[str, str] | None
) -> list[str]:
    """GitHub compares a new branch with the default branch's head, not with its own parent."""
    default_head = repo.branches.get(repo.default_branch)
    if default_head is None:
        return []
    options = ("--name-only", "--no-renames", "--diff-filter=AM")
    output = await repo.git.run(
        "diff", *options, default_head, sha, "--", _WORKFLOWS_DIRECTORY, env=env
    )
    return output.decode().splitlines()


def _to_rule_types(protection: SimulatedProtection) -> set[str]:
    enabled_by_rule = {
        "deletion": True,
        "non_fast_forward": True,
        "pull_request": protection.approvals is not None,
        "required_status_checks": bool(protection.checks),
        "required_signatures": protection.signatures,
    }
    return {rule for rule, is_enabled in enabled_by_rule.items() if is_enabled}


async def _emit_push_event(
    repo: SimulatedRepository, actor: SimulatedAccount, ref: str, old_sha: str, new_sha: str
) -> None:
    is_creation = old_sha == ZERO_SHA
    is_deletion = new_sha == ZERO_SHA
    pushed_commits = []
    head_commit = None
    if not is_deletion:
        known_shas = [old_sha]
        if is_creation:
            known_shas = [sha for name, sha in repo.git.refs.items() if name != ref]
        pushed_commits = await repo.git.log(f"-{_MAX_COMMITS}", new_sha, "--not", *known_shas)
        head_commit = pushed_commits[0] if pushed_commits else await repo.git.get_commit(new_sha)
    # Only the push event has Unix timestamps for these fields.
    created_at = int(repo.created_at.timestamp())
    timestamps = {"created_at": created_at, "pushed_at": created_at}
    repository_payload = accounts.render_repository(repo) | timestamps
    is_forced = not (is_creation or is_deletion or await repo.git.is_ancestor(old_sha, new_sha))
    emit_event(
        repo,
        "push",
        actor,
        ref=ref,
        before=old_sha,
        after=new_sha,
        repository=repository_payload,
        pusher={"name": actor.login, "email": None if actor.app else actor.email},
        created=is_creation,
        deleted=is_deletion,
        forced=is_forced,
        base_ref=None,
        compare=f"{repo.html_url}/compare/{old_sha[:12]}...{new_sha[:12]}",
        commits=[commits.render_pushed_commit(repo, commit) for commit in reversed(pushed_commits)],
        head_commit=commits.render_pushed_commit(repo, head_commit) if head_commit else None,
    )
