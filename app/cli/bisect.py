"""`janitor bisect`: finds the commit that broke or fixed a test."""

from pathlib import Path
from typing import Annotated
lazy import asyncio
lazy import json

import typer

from app.cli.options import ConfigOption, JsonOption, RepoOption, SetupOption, TestOption
from app.core.app_definition import AppDefinition
from app.domain.bisection import DEFAULT_MAX_MINUTES, DEFAULT_MAX_RUNS, Bisection
lazy from app.core.errors import JanitorError
lazy from app.local.bisection_files import load_bisection_test
lazy from app.local.change_workspace import LocalChange, open_change_workspace
lazy from app.local.environment import CliOverrides
lazy from app.text.formatting import format_code_list
lazy from app.text.terminal import strip_control_characters
lazy from app.verification.bisection.report_format import format_bisection, format_bisection_cost
lazy from app.verification.bisection.runner import BisectionLimits
lazy from app.verification.bisection.search import bisect_test


def register(cli: typer.Typer, app_definition: AppDefinition) -> None:
    @cli.command()
    def bisect(
        tests: Annotated[
            list[str] | None,
            typer.Argument(
                metavar="[TEST]...",
                help="Files to copy onto each commit, as PATH or PATH::NAME. "
                "Default: each commit's own suite.",
            ),
        ] = None,
        base: Annotated[
            str | None,
            typer.Option(
                "--base", "--good", metavar="REV", help="The older commit. Default: searched for."
            ),
        ] = None,
        head: Annotated[
            str, typer.Option("--head", "--bad", metavar="REV", help="The newer commit.")
        ] = "HEAD",
        max_runs: Annotated[
            int, typer.Option(metavar="N", min=1, help="Stop after this many test runs.")
        ] = DEFAULT_MAX_RUNS,
        max_minutes: Annotated[
            int, typer.Option(metavar="N", min=1, max=10_080, help="Stop after this long.")
        ] = DEFAULT_MAX_MINUTES,
        test: TestOption = None,
        setup: SetupOption = None,
        repo: RepoOption = Path(),
        config: ConfigOption = None,
        as_json: JsonOption = False,
    ) -> None:
        """Find the commit that broke or fixed a test.

        Exit 0: found; 1: not; 2: error.
        """

        async def run_bisection() -> tuple[Bisection, tuple[str, ...]]:
            overrides = CliOverrides(setup=setup, test=test)
            # The settings and commands come from the workspace's base, and here the newest apply.
            async with open_change_workspace(
                app_definition, repo, config, overrides, base=head, head=base or head
            ) as change:
                head_commit = change.base
                base_commit = change.head if base else None
                await _require_older_base(change, base_commit, head_commit)
                bisection = await bisect_test(
                    change.workspace,
                    await load_bisection_test(
                        change, head_commit, tests or (), has_test_command=bool(test)
                    ),
                    head_commit,
                    base_commit,
                    limits=BisectionLimits(max_runs, max_minutes * 60),
                    report_run=None if as_json else _print_run,
                )
                return bisection, change.list_notes()

        bisection, derivation_notes = asyncio.run(run_bisection())
        if bisection.head.has_not_started:
            raise JanitorError(
                strip_control_characters(bisection.reason),
                "Check the test's name, `--setup` and `--test`.",
            )
        if as_json:
            document = bisection.model_dump(mode="json") | {"derived": derivation_notes}
            typer.echo(json.dumps(document, indent=2))
        else:
            typer.echo(_format_text(bisection, derivation_notes))
        raise typer.Exit(0 if bisection.verdict == "found" else 1)


async def _require_older_base(change: LocalChange, base: str | None, head: str) -> None:
    if base is None:
        return
    merge_base = await change.workspace.git.find_merge_base(base, head)
    if merge_base is None:
        raise JanitorError(
            f"`--base` ({base[:10]}) shares no history with `--head` ({head[:10]}).",
            "Name an ancestor. In a shallow clone, run `git fetch --unshallow` first.",
        )
    if merge_base == head:
        raise JanitorError(
            f"`--base` ({base[:10]}) is not older than `--head` ({head[:10]}).",
            "Give the older commit as `--base`, whether the test passes or fails there.",
        )


def _print_run(commit: str, summary: str) -> None:
    typer.echo(f"{commit[:10]}  {summary}", err=True)


def _format_text(bisection: Bisection, derivation_notes: tuple[str, ...]) -> str:
    lines = [*derivation_notes, ""]
    lines += [
        f"Unknown: {result.commit[:10]}, {result.cause}."
        for result in bisection.results
        if result.state == "unknown"
    ]
    if bisection.tests:
        lines.append(f"Followed {format_code_list(bisection.tests)}.")
    lines += [format_bisection_cost(bisection), format_bisection(bisection)]
    if bisection.head.state == "passed" and bisection.base is None:
        lines.append("To find the commit that fixed it, give one where it fails as `--base`.")
    # Test output and commit subjects are untrusted, and could contain terminal escape sequences.
    return strip_control_characters("\n".join(lines)).lstrip("\n")
