"""Stores the projects, tools and baseline that a job's workspace found on the target branch."""

from collections.abc import Iterator

from app.core.clock import now
from app.domain.records.environment import EnvironmentRecord
from app.domain.records.survey import (
    Baseline,
    RepositorySurvey,
    SetupProblem,
    SurveyedCommand,
    SurveyedProject,
    SurveyedTool,
)
from app.domain.run_summary import summarize_run
from app.domain.test_results import TestRun
from app.jobs.stages.working_copy import WorkingCopy
from app.settings.sections.repository import SETTINGS_PATHS, RepositorySettings
from app.store.queries.records import RecordStore
from app.text.formatting import format_code_list, format_count
from app.text.markdown import format_code
from app.verification.suite_comparison import describe_skipped_share
from app.workspace.detection.commands import ProjectCommands
from app.workspace.detection.model import SETTINGS_SOURCE, Project
from app.workspace.setup_failures import explain_setup_failure
from app.workspace.workspace import Workspace

PROPOSAL_SOURCE = "an agent's proposal"
PROPOSED_SETTINGS = ("setup", "test", "test_files")
SETTINGS_FILE = format_code(SETTINGS_PATHS[0])
INIT_ADVICE = "comment `/janitor init` on an issue"


async def save_survey(
    records: RecordStore, working_copy: WorkingCopy, settings: RepositorySettings, job_id: int
) -> None:
    """Update the survey, if the job's workspace has inspected the target branch."""
    workspace = working_copy.workspace
    target_commit = working_copy.inspected_commit
    if not target_commit:
        return
    commands = workspace.target_commands
    is_proposed = workspace.settings != settings
    if is_proposed:
        environment = await records.get(EnvironmentRecord) or EnvironmentRecord()
        if not environment.commands or environment.commands.test != workspace.settings.test:
            return  # The job has only tried these settings out.
    baseline = None
    if run := workspace.target_runs.get(commands.test or ""):
        baseline = Baseline(
            commit=target_commit,
            at=now(),
            job=job_id,
            run=summarize_run(run).replace(command=commands.test),
            gaps=tuple(iter_test_run_problems(run)),
        )
    gaps = [
        *iter_command_problems(commands, settings, is_proposed=is_proposed),
        *(
            SetupProblem(
                problem=warning, fix="The operator can list it under `sandbox.toolchains`."
            )
            for warning in workspace.toolchains.warnings
        ),
    ]
    survey = RepositorySurvey(
        commit=target_commit,
        at=now(),
        projects=tuple(
            _convert_project(project, is_proposed=is_proposed) for project in commands.projects
        ),
        tools=_list_tools(workspace),
        gaps=tuple(gaps),
        baseline=baseline,
    )

    def keep_valid_baseline(stored: RepositorySurvey) -> RepositorySurvey:
        previous = stored.baseline
        if baseline is None and previous and previous.run.command == commands.test:
            return survey.replace(baseline=previous)
        return survey

    await records.update(RepositorySurvey, "", keep_valid_baseline)


def iter_command_problems(
    commands: ProjectCommands, settings: RepositorySettings, *, is_proposed: bool = False
) -> Iterator[SetupProblem]:
    if settings.verify != "local":
        yield SetupProblem(
            problem="With `verify: ci`, Janitor runs no tests, so it cannot prove a fix.",
            fix=f"To get proofs and coverage, remove `verify` from {SETTINGS_FILE}.",
        )
    elif not commands.test:
        yield SetupProblem(
            problem="There is no test command, so every change is untested.",
            fix=f"Set `setup` and `test` in {SETTINGS_FILE}, or {INIT_ADVICE}.",
        )
    elif is_proposed:
        yield SetupProblem(
            problem="No derived command works, so Janitor uses commands that an agent proposed.",
            fix=f"To keep them as settings, {INIT_ADVICE}.",
        )
    elif not any(suite.is_repository_wide for suite in commands.suites):
        for project in commands.projects:
            is_workspace = bool(project.members) or project.workspace_directory is not None
            if project.language and not (project.test or is_workspace):
                yield SetupProblem(
                    problem=f"The {project.language} project in "
                    f"{format_code(project.directory or '.')} has no test command.",
                    fix=f"If it has tests, give its `test` under `projects` in {SETTINGS_FILE}.",
                )


def iter_test_run_problems(run: TestRun) -> Iterator[SetupProblem]:
    """Yield what keeps a run on the target branch from being a complete baseline."""
    if run.setup_failed:
        cause, remedy = explain_setup_failure(run)
        yield SetupProblem(problem=f"Setup failed. {cause}".strip(), fix=remedy)
        return
    if run.limit:
        fix = "The operator can raise that limit under `sandbox`."
        if run.limit == "time":
            fix = f"Raise `test_timeout` in {SETTINGS_FILE}."
        yield SetupProblem(problem=f"The tests {run.summary}.", fix=fix)
        return
    if run.failing:
        count = format_count(len(run.failing), "test already fails", "tests already fail")
        yield SetupProblem(
            problem=f"{count}, and cannot detect a regression: {format_code_list(run.failing, 3)}.",
            fix="If CI passes, add what the sandbox lacks to `setup`, `tools` or `env`.",
        )
    elif not run.passed:
        yield SetupProblem(
            problem=f"The tests gave no complete result ({run.summary}).",
            fix=f"Read the output, and correct `setup` or `test` in {SETTINGS_FILE}.",
        )
    elif run.cases is None:
        yield SetupProblem(
            problem="The test command reports only an exit code, so no fix can be proven.",
            fix="Make `test` call the test runner directly, or write a JUnit report to `{junit}`.",
        )
    if clause := describe_skipped_share(run):
        yield SetupProblem(
            problem=f"{clause}.", fix="Install what those tests need, with `setup` or `tools`."
        )


def _convert_project(project: Project, *, is_proposed: bool) -> SurveyedProject:
    commands_by_setting = [
        ("setup", project.setup),
        ("test", project.test),
        ("test_files", project.test_files),
        *(("check", check) for check in project.checks),
        ("format", project.format),
    ]
    commands = []
    for setting, command in commands_by_setting:
        if command and command.text:
            source = command.source
            if is_proposed and source == SETTINGS_SOURCE and setting in PROPOSED_SETTINGS:
                source = PROPOSAL_SOURCE
            commands.append(SurveyedCommand(setting=setting, text=command.text, source=source))
    return SurveyedProject(
        language=project.language, directory=project.directory, commands=tuple(commands)
    )


def _list_tools(workspace: Workspace) -> tuple[SurveyedTool, ...]:
    toolchains = workspace.toolchains
    sources = {requirement.tool.name: requirement.source for requirement in toolchains.requirements}
    return tuple(
        SurveyedTool(
            name=tool.name,
            version=tool.version,
            is_downloaded=tool.is_downloaded,
            source=sources.get(tool.name, ""),
        )
        for tool in toolchains.tools
    )
