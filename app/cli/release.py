"""`janitor release --plan`: shows the next release of a checkout."""

from pathlib import Path
from typing import Annotated, Any
lazy import asyncio
lazy import json
lazy from datetime import UTC, datetime

import typer

from app.cli.options import JsonOption, RepoOption
from app.core.app_definition import AppDefinition
from app.core.errors import JanitorError
lazy from app.domain.versions import parse_version_request
lazy from app.local.checkout import LocalCheckout
lazy from app.release.plan import plan_release
lazy from app.text.terminal import strip_control_characters

SHALLOW_CLONE_WARNING = (
    "This is a shallow clone, so older commits and their tags are missing and the plan may be "
    "wrong. "
    "`git fetch --unshallow --tags` brings them."
)


def register(cli: typer.Typer, app_definition: AppDefinition) -> None:
    @cli.command()
    def release(
        version: Annotated[
            str,
            typer.Argument(
                help="major, minor, patch, final or a version. Default: by the commits."
            ),
        ] = "",
        plan: Annotated[
            bool, typer.Option("--plan", help="Show the plan, and change nothing.")
        ] = False,
        repo: RepoOption = Path(),
        as_json: JsonOption = False,
    ) -> None:
        """Show this checkout's next release: its tag, notes and the files that would change."""
        if not plan:
            raise JanitorError(
                "The command line only plans a release.",
                "Add `--plan`, or comment `/janitor release`.",
            )
        release_plan = asyncio.run(_build_plan(repo, version))
        typer.echo(json.dumps(release_plan, indent=2) if as_json else _format_plan(release_plan))


async def _build_plan(repo: Path, requested_version: str) -> dict[str, Any]:
    checkout = await LocalCheckout.find(repo)
    unreleased = await checkout.read_unreleased()
    release_plan = plan_release(
        unreleased, datetime.now(UTC).date(), parse_version_request(requested_version)
    )
    return {
        "previous": unreleased.previous.name if unreleased.previous else None,
        "next": release_plan.tag,
        "commits": len(unreleased.commits),
        "notes": release_plan.notes,
        "reason": release_plan.reason,
        "files": sorted(release_plan.edits),
        "warnings": [SHALLOW_CLONE_WARNING] if await checkout.is_shallow() else [],
    }


def _format_plan(release_plan: dict[str, Any]) -> str:
    rows = {
        "Previous": release_plan["previous"] or "none",
        "Next": f"{release_plan['next'] or 'nothing to release'}. {release_plan['reason']}",
        "Commits": f"{release_plan['commits']:,}",
    }
    if release_plan["next"]:
        files = ", ".join(release_plan["files"])
        rows["Files"] = files or "none; only the tag carries the version"
    table = "\n".join(f"{name + ':':<10}{value}" for name, value in rows.items())
    return strip_control_characters(
        "\n\n".join(filter(None, [*release_plan["warnings"], table, release_plan["notes"]]))
    )
