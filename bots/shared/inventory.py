"""Refreshes a repository's inventory on demand. It uses no agent and writes nothing to GitHub."""

import asyncio
from datetime import timedelta

from app.core.clock import now
from app.core.model import Model
from app.domain.records.patrol import CiFailureStreak, RepositoryInventory
from app.github.errors import GitHubRefusedError
from app.github.reads.ci import fetch_test_checks
from app.github.reads.repository import RepositoryApi
from app.jobs.execution.invocation import Invocation
from bots.shared import branch_health

MAX_INVENTORY_AGE = timedelta(minutes=1)


class _RepositoryCounts(Model):
    open_issues_count: int  # GitHub includes pull requests in this count.


class _PullNumber(Model):
    number: int


async def handle_sweep(invocation: Invocation) -> None:
    if invocation.request.event_type != "sweep.idle":
        await _refresh_inventory(invocation)


async def refresh_and_format_inventory(invocation: Invocation) -> str:
    """Return the current inventory and patrol's state, for `/janitor status`."""
    records = invocation.context.records
    inventory = await records.get(RepositoryInventory)
    if inventory is None or now() - inventory.at > MAX_INVENTORY_AGE:
        try:
            inventory = await _refresh_inventory(invocation)
        except GitHubRefusedError as error:
            return f"There is no inventory. {error}"
    is_patrol_enabled = invocation.context.settings.get_section("patrol").auto
    streak = await records.get(CiFailureStreak) if is_patrol_enabled else None
    return f"{inventory.format_summary()}. {streak.status_text if streak else ''}".strip()


async def _refresh_inventory(invocation: Invocation) -> RepositoryInventory:
    github = invocation.context.github
    branch = invocation.target_branch
    head, counts, pulls, release_tag = await asyncio.gather(
        github.fetch_branch_head(branch),
        github.fetch_model(_RepositoryCounts, ""),
        github.list_models(_PullNumber, "/pulls", state="open"),
        _fetch_latest_release_tag(github),
    )
    checks = await fetch_test_checks(github, head, branch) if head else []
    comparison = None
    if head and release_tag:
        comparison = await github.fetch_optional_json(
            "/compare/{tag}...{head}", tag=release_tag, head=head
        )
    inventory = RepositoryInventory(
        at=now(),
        branch=branch,
        head=head,
        health=branch_health.get_health(checks),
        failing=branch_health.list_check_names(branch_health.list_failures(checks)),
        issues=max(counts.open_issues_count - len(pulls), 0),
        pulls=len(pulls),
        release=release_tag,
        unreleased=comparison["ahead_by"] if comparison else None,
    )
    await invocation.context.records.put(inventory)
    return inventory


async def _fetch_latest_release_tag(github: RepositoryApi) -> str | None:
    for release in await github.fetch_optional_json("/releases?per_page=30") or []:
        if not (release["draft"] or release["prerelease"]):
            return str(release["tag_name"])
    return None
