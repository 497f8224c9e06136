"""Automatic maintenance without an agent: labels, settings checks, drafts and CI holds."""

from app.core.bot import Bot, Command, Deferred
from app.domain.commands import REFRESH_COMMAND
from app.domain.records.pulls.bot_pull_request import FOLLOW_CHECKS_COMMAND, LEAVE_DRAFT_COMMAND
from app.domain.records.pulls.ci_hold import FOLLOW_CI_HOLD_COMMAND, RUN_CI_COMMAND
from app.domain.records.pulls.outcome import RECORD_PULL_STATE_COMMAND, RECORD_REVERT_COMMAND

SETTINGS_CHECK = "janitor/settings"

BOT = Bot(
    key="housekeeping",
    title="Housekeeping",
    hint="maintenance",
    commands=(
        Command(
            name=REFRESH_COMMAND,
            summary="Initializes a repository, or applies its changed settings.",
            hidden=True,
            subscribes_to=frozenset({"push"}),
            handler=Deferred("bots.housekeeping.handlers:refresh_repository"),
        ),
        Command(
            name="check-settings",
            summary="Validates the settings file in a pull request.",
            hidden=True,
            check_name=SETTINGS_CHECK,
            handler=Deferred("bots.housekeeping.handlers:check_settings"),
        ),
        Command(
            name=FOLLOW_CHECKS_COMMAND,
            summary="Marks a draft that awaits its checks ready, or says which of them failed.",
            hidden=True,
            handler=Deferred("bots.housekeeping.drafts:sync_draft_with_checks"),
        ),
        Command(
            name=LEAVE_DRAFT_COMMAND,
            summary="Records that a person wants one of Janitor's pull requests to stay a draft.",
            hidden=True,
            handler=Deferred("bots.housekeeping.drafts:record_manual_draft"),
        ),
        Command(
            name=RUN_CI_COMMAND,
            summary=(
                "Lets CI run on a change that an outsider's text led to, once you have read it."
            ),
            text="sha",
            subject_kinds=("pull",),
            requires_human=True,
            handler=Deferred("bots.housekeeping.ci_holds:handle_run_ci"),
        ),
        Command(
            name=FOLLOW_CI_HOLD_COMMAND,
            summary="Releases a CI hold that a writer has approved.",
            hidden=True,
            subscribes_to=frozenset({"pull", "sweep"}),
            handler=Deferred("bots.housekeeping.ci_holds:reconcile_ci_hold"),
        ),
        Command(
            name=RECORD_PULL_STATE_COMMAND,
            summary="Records that one of Janitor's pull requests was merged, closed or reopened.",
            hidden=True,
            handler=Deferred("bots.housekeeping.pull_outcomes:record_pull_state"),
        ),
        Command(
            name=RECORD_REVERT_COMMAND,
            summary="Records that one of Janitor's merged pull requests was reverted.",
            hidden=True,
            handler=Deferred("bots.housekeeping.pull_outcomes:record_revert"),
        ),
    ),
)
