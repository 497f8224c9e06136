"""Converts a commit's GraphQL check rollup into its failed checks."""

from typing import Any

from app.domain.ci.status import CODE_FAILURE_CONCLUSIONS
from app.domain.context.discussion import FailedCheck
from app.github.reads.ci import ACTIONS_APP_SLUG, fetch_job_log
from app.github.reads.repository import RepositoryApi

MAX_FAILED_CHECKS = 10
MAX_SUMMARY_CHARACTERS = 1000


async def list_failed_checks(
    github: RepositoryApi, commit: dict[str, Any] | None, *, may_fetch_log: bool
) -> tuple[tuple[FailedCheck, ...], list[str]]:
    """Return the failed checks of `commit`, and a sentence for each part that was cut.

    With `may_fetch_log`, one request reads the log of the first failed GitHub Actions job.
    """
    rollup = (commit or {}).get("statusCheckRollup")
    if not rollup:
        return (), []
    nodes = list(filter(None, rollup["contexts"]["nodes"]))
    omissions = []
    if unread_count := rollup["contexts"]["totalCount"] - len(nodes):
        omissions.append(f"{unread_count:,} of the checks were not read.")
    # A re-run replaces a check of its own suite, and not one of the same name in another workflow.
    latest_nodes = {(node.get("checkSuite", {}).get("id"), node["name"]): node for node in nodes}
    failed_nodes = [
        node
        for node in latest_nodes.values()
        if _has_failed(node) and f"{_get_app_slug(node)}[bot]" != github.app.login
    ]
    if len(failed_nodes) > MAX_FAILED_CHECKS:
        omissions.append(f"{len(failed_nodes) - MAX_FAILED_CHECKS} more checks have failed.")

    checks = []
    for node in failed_nodes[:MAX_FAILED_CHECKS]:
        output = (node.get("summary") or node.get("description") or "")[:MAX_SUMMARY_CHARACTERS]
        if may_fetch_log and _get_app_slug(node) == ACTIONS_APP_SLUG:
            may_fetch_log = False
            # A job's ID ends its URL. It is too large for the schema's 32-bit `databaseId`.
            output = await fetch_job_log(github, int(node["url"].rpartition("/")[2])) or output
        steps = filter(None, (node.get("steps") or {}).get("nodes") or ())
        failed_steps = tuple(step["name"] for step in steps if _has_failed(step))
        checks.append(FailedCheck(name=node["name"], failed_steps=failed_steps, output=output))
    return tuple(checks), omissions


def _has_failed(node: dict[str, Any]) -> bool:
    result = node.get("conclusion") or node.get("state") or ""
    return result.lower() in CODE_FAILURE_CONCLUSIONS


def _get_app_slug(node: dict[str, Any]) -> str:
    app = node.get("checkSuite", {}).get("app")
    return str(app["slug"]) if app else ""
