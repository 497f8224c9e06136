"""Sets up repositories, and validates the settings file in a pull request."""

from app.domain.commands import INVENTORY_COMMAND
from app.github.writes.checks import CheckRunAnnotation, CheckRunState, CreateCheckRun
from app.jobs.context.request_context import RepositorySetupMarker
from app.jobs.execution.invocation import Invocation
from app.jobs.ingest.polling.cursor import initialize_cursor
from app.settings.errors import SettingsError
from app.text.formatting import format_count
from app.text.markdown import format_code
from bots.housekeeping import SETTINGS_CHECK


async def refresh_repository(invocation: Invocation) -> None:
    """Set up a new repository, or apply its settings after a push to the default branch."""
    if invocation.request.branch not in (None, invocation.request.repository.default_branch):
        return
    await initialize_cursor(invocation.context.records, invocation.request.at)
    await invocation.context.enqueue_command("first inventory", INVENTORY_COMMAND, None)
    await invocation.wake_waiting_jobs()
    await invocation.context.schedules.sync_with_settings()
    await invocation.context.records.put(RepositorySetupMarker())


async def check_settings(invocation: Invocation) -> None:
    try:
        if (path := await invocation.check_proposed_settings()) is None:
            return
        summary = f"{format_code(path)} takes effect once it is on the default branch."
        state = CheckRunState(title="The settings are valid", summary=summary, conclusion="success")
    except SettingsError as error:
        state = _build_failed_check_state(error)
    subject = invocation.subject
    check = CreateCheckRun(
        name=SETTINGS_CHECK, sha=subject.head_sha or "", number=subject.number, state=state
    )
    await invocation.context.writer.with_scope(f"#{subject.number}").send(
        f"settings check {subject.head_sha}", check
    )


def _build_failed_check_state(error: SettingsError) -> CheckRunState:
    problems = "\n".join(f"- {problem}" for problem in error.problems)
    return CheckRunState(
        title=f"{format_count(len(error.problems), 'problem')} in {error.source}",
        summary=f"{problems}\n\nIf this is merged, Janitor's jobs wait until the file is valid.",
        conclusion="failure",
        annotations=tuple(
            CheckRunAnnotation(
                path=error.source,
                line=problem.line or 1,
                level="failure",
                title="Settings",
                message=problem.message,
            )
            for problem in error.problems
        ),
    )
