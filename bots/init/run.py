"""The entry point of `init`: finds working commands, and delivers them as the settings file."""

from typing import Any

from app.core.model import Model
from app.core.outcome import Outcome, Verdict
from app.core.proposal import Proposal, Step
from app.domain.test_results import TestRun
from app.jobs.job import Job
from app.jobs.stages.command_discovery import DiscoveredCommands, merge_proposed_commands
from app.settings.sections.repository import SETTINGS_PATHS, RepositorySettings
from app.text.formatting import format_code_list, format_duration
from app.text.markdown import format_code, format_code_block, join_paragraphs
from app.verification.command_trial import try_commands
from app.verification.report_format import format_test_run
from bots.init.settings_file import (
    convert_projects_to_settings,
    convert_proposal_to_settings,
    merge_settings_yaml,
)

TITLE = "Set the commands that Janitor installs and tests with"


class SettingsOffer(Model):
    discovered: DiscoveredCommands
    values: dict[str, Any]  # Empty if the settings need no change, or if nothing works.


async def run_init(job: Job) -> Outcome:
    start = await job.begin(needs_setup=False)
    offer = await job.stage("install and test", SettingsOffer, lambda: _create_offer(job))
    trial = offer.discovered.trial
    if trial.problem:
        return Outcome(
            verdict=Verdict.ATTENTION,
            headline=f"Janitor found no commands that test this repository. {trial.problem}",
            details=format_test_run("Output", trial.run) if trial.run else "",
            next_step=f"Set `setup` and `test` in {format_code(SETTINGS_PATHS[0])}.",
        )
    assert trial.run
    result_line = _describe_run(trial.run)
    if not offer.values:
        return Outcome(
            verdict=Verdict.DONE,
            headline="The commands work, so the settings need no change.",
            checks=(result_line,),
        )

    files = set(await job.git.list_files(start.commit))
    path = next(filter(files.__contains__, SETTINGS_PATHS), SETTINGS_PATHS[0])
    content = merge_settings_yaml(await job.git.read_file(start.commit, path) or b"", offer.values)
    job.head = await job.git.commit_files(start.commit, {path: content})
    source = "Janitor derived these commands from the repository, and ran them."
    if offer.discovered.commands:
        source = "An agent proposed these commands, since others failed. Janitor ran them."
        if omitted_files := offer.discovered.commands.omitted_test_files:
            source += f" `test` does not run {format_code_list(omitted_files)}."
    settings_block = format_code_block(merge_settings_yaml(b"", offer.values).decode(), "yaml")
    body = join_paragraphs(
        source,
        settings_block,
        result_line,
        "Read them before you merge: `setup` runs with network access. "
        "A command that is set no longer follows changes to the manifests.",
    )
    steps = (Step(content=job.head, message=TITLE),)
    delivered = await job.deliver(Proposal(steps=steps, title=TITLE, body=body, ready=True))
    return Outcome(
        verdict=Verdict.DONE,
        headline=f"{delivered.headline} It sets the commands in {format_code(path)}.",
        details=join_paragraphs(source, settings_block),
        next_step=delivered.next_step,
        checks=(result_line,),
    )


async def _create_offer(job: Job) -> SettingsOffer:
    discovered = await job.discover_commands()
    if discovered.trial.problem:
        return SettingsOffer(discovered=discovered, values={})
    if commands := discovered.commands:
        tools = merge_proposed_commands(job.settings, commands).tools
        values = convert_proposal_to_settings(commands, tools)
        return SettingsOffer(discovered=discovered, values=values)

    # Only offer what gives the same results when it is set as when it is derived.
    workspace = await job.get_workspace()
    values = convert_projects_to_settings(workspace.commands.projects)
    parsed = RepositorySettings.model_validate(values)
    workspace.settings = job.settings.replace(**{name: getattr(parsed, name) for name in values})
    await workspace.prepare(job.start.commit, target_commit=job.start.commit)
    trial = await try_commands(workspace, job.start.commit)
    has_same_results = not trial.problem and _get_cases(trial.run) == _get_cases(
        discovered.trial.run
    )
    return SettingsOffer(discovered=discovered, values=values if has_same_results else {})


def _get_cases(run: TestRun | None) -> set[str]:
    return set(run.cases or ()) if run else set()


def _describe_run(run: TestRun) -> str:
    line = f"{format_code(run.command)}: {run.summary}, in {format_duration(run.seconds)}."
    if run.cases is None:
        line += " It reports no individual tests, so a fix can be no more than weak evidence."
    return line
