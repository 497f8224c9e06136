"""`janitor prove`: checks that a change's test fails without the change and passes with it."""

from pathlib import Path
from typing import Annotated
lazy import asyncio
lazy import json

import typer

from app.cli.options import ConfigOption, JsonOption, RepoOption, SetupOption, TestOption
from app.core.app_definition import AppDefinition
lazy from app.domain.test_results import FixProof
lazy from app.local.change_workspace import open_change_workspace, require_runnable_test_command
lazy from app.local.environment import CliOverrides
lazy from app.text.output_excerpts import extract_failures
lazy from app.text.terminal import strip_control_characters
lazy from app.verification.proof import prove_fix

MAX_OUTPUT_CHARACTERS = 3000


def register(cli: typer.Typer, app_definition: AppDefinition) -> None:
    @cli.command()
    def prove(
        base: Annotated[str, typer.Option(metavar="REV", help="The code before the fix.")],
        head: Annotated[
            str, typer.Option(metavar="REV", help="The code with the fix and its test.")
        ] = "HEAD",
        test: TestOption = None,
        setup: SetupOption = None,
        repo: RepoOption = Path(),
        config: ConfigOption = None,
        as_json: JsonOption = False,
    ) -> None:
        """Check that a change's test fails without it and passes with it.

        Exit 0: proven; 1: not; 2: error.
        """

        async def run_proof() -> tuple[FixProof, tuple[str, ...]]:
            overrides = CliOverrides(setup=setup, test=test)
            async with open_change_workspace(
                app_definition, repo, config, overrides, base=base, head=head
            ) as change:
                proof = await prove_fix(change.workspace, change.base, change.head)
                return proof, change.list_notes()

        proof, derivation_notes = asyncio.run(run_proof())
        require_runnable_test_command(proof.suite)
        is_proven = proof.verdict == "proven"
        if as_json:
            extra = {
                "proven": is_proven,
                "summary": proof.summary,
                "derived": derivation_notes,
            }
            typer.echo(json.dumps(extra | proof.model_dump(mode="json"), indent=2))
        else:
            typer.echo(_format_proof(proof, derivation_notes))
        raise typer.Exit(0 if is_proven else 1)


def _format_proof(proof: FixProof, derivation_notes: tuple[str, ...]) -> str:
    lines = list(derivation_notes)
    for title, run in (("Without the fix", proof.before), ("With the fix", proof.after)):
        if run:
            output_lines = extract_failures(run.output, MAX_OUTPUT_CHARACTERS).splitlines()
            lines += [
                "",
                f"{title}: {run.summary}",
                f"  $ {run.command}",
                *(f"  {line}" for line in output_lines),
            ]
    if proof.suite.summary != proof.reason:
        lines += ["", proof.suite.summary]
    lines += [*(f"- {line}" for line in proof.suite.weakened), "", proof.summary]
    # Test output is untrusted, and could contain terminal escape sequences.
    return strip_control_characters("\n".join(lines)).lstrip()
