"""`janitor verify`: reports the tests, the coverage and a probe's result for a change."""

from pathlib import Path
from typing import Annotated
lazy import asyncio
lazy import json

import typer

from app.cli.options import ConfigOption, JsonOption, RepoOption, SetupOption, TestOption
from app.core.app_definition import AppDefinition
lazy from app.core.errors import JanitorError
lazy from app.domain.evidence import VerificationReport
lazy from app.local.change_workspace import open_change_workspace, require_runnable_test_command
lazy from app.local.environment import CliOverrides
lazy from app.local.probe_files import load_probe
lazy from app.text.output_excerpts import extract_failures
lazy from app.text.terminal import strip_control_characters
lazy from app.verification.pipeline import verify_change
lazy from app.verification.report_format import list_report_lines
lazy from app.verification.unfinished_runs import discount_unfinished_report

MAX_OUTPUT_CHARACTERS = 3000


def register(cli: typer.Typer, app_definition: AppDefinition) -> None:
    @cli.command()
    def verify(
        base: Annotated[str, typer.Option(metavar="REV", help="The code before the change.")],
        head: Annotated[str, typer.Option(metavar="REV", help="The code after it.")] = "HEAD",
        probe: Annotated[
            str | None,
            typer.Option(
                metavar="CMD", help="Prints observations that must be the same on both sides."
            ),
        ] = None,
        test: TestOption = None,
        setup: SetupOption = None,
        repo: RepoOption = Path(),
        config: ConfigOption = None,
        as_json: JsonOption = False,
    ) -> None:
        """Test a change against its base, and list the changed lines that nothing ran.

        Exit 0: passed; 1: failed or untested; 2: error.
        """
        if probe is not None and not probe.strip():
            raise JanitorError("`--probe` is empty.", "Give a command, or omit the option.")

        async def run_verification() -> tuple[VerificationReport, tuple[str, ...]]:
            overrides = CliOverrides(setup=setup, test=test)
            async with open_change_workspace(
                app_definition, repo, config, overrides, base=base, head=head
            ) as change:
                probes = [await load_probe(change, probe)] if probe else []
                report = await verify_change(
                    change.workspace, change.base, change.head, probes=probes
                )
                return discount_unfinished_report(report), change.list_notes()

        report, derivation_notes = asyncio.run(run_verification())
        require_runnable_test_command(report.suite)
        if as_json:
            typer.echo(_format_json(report, derivation_notes))
        else:
            typer.echo(_format_text(report, derivation_notes))
        raise typer.Exit(0 if report.verdict == "passed" else 1)


def _format_json(report: VerificationReport, derivation_notes: tuple[str, ...]) -> str:
    return json.dumps(report.to_json_document() | {"derived": derivation_notes}, indent=2)


def _format_text(report: VerificationReport, derivation_notes: tuple[str, ...]) -> str:
    lines = list(derivation_notes)
    run = report.suite.after
    if run and report.suite.verdict != "holds":
        output_lines = extract_failures(run.output, MAX_OUTPUT_CHARACTERS).splitlines()
        lines += ["", f"  $ {run.command}", *(f"  {line}" for line in output_lines)]
    lines += ["", *list_report_lines(report)]
    if report.probe and report.probe.difference:
        lines += ["", "The probe printed (- base, + head):", report.probe.difference]
    lines += ["", f"Verdict: {report.verdict}."]
    # Test and probe output is untrusted, and could contain terminal escape sequences.
    return strip_control_characters("\n".join(lines)).lstrip("\n")
