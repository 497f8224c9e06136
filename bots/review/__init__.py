"""Reviews a revision, posts the findings that a second session confirms, and certifies it."""

from app.core.bot import Bot, Command, CommandOptions, Deferred
from app.domain.commands import (
    DISCUSS_COMMAND,
    RECHECK_REVIEW_COMMAND,
    RECONSIDER_REVIEW_COMMAND,
    REVIEW_CHECK_NAME,
    REVIEW_LABEL,
)
from bots.shared.review_settings import LocalReviewOptions, ReviewOptions, ReviewSettings

SYNC_THRESHOLD_COMMAND = "follow-block-at"
SETTLE_FINDING_COMMAND = "settle-finding"  # Its text is the id of the finding.
INVESTIGATE_STAGE = "Investigate"
VERIFY_STAGE = "Verify"
REPRODUCE_STAGE = "Reproduce"
SUGGESTIONS_STAGE = "Test suggestions"
TEST_STAGE = "Test"
STAGES = (INVESTIGATE_STAGE, VERIFY_STAGE, REPRODUCE_STAGE, SUGGESTIONS_STAGE, TEST_STAGE)


class DiscussOptions(CommandOptions):
    finding: str = ""  # The id of the thread's finding.


BOT = Bot(
    key="review",
    title="Forensics",
    hint="review",
    illustration="laboratory",
    first_step="Comment `/janitor review` on an open pull request, to get verified findings.",
    settings=ReviewSettings,
    commands=(
        Command(
            name="review",
            summary="Reviews the change for defects that it introduces.",
            text="focus",
            options=ReviewOptions,
            subject_kinds=("pull",),
            label=REVIEW_LABEL,
            check_name=REVIEW_CHECK_NAME,
            handler=Deferred("bots.review.handlers.triggers:handle_review_request"),
            shows_review_state=True,
            run=Deferred("bots.review.run:review_pull"),
            run_locally=Deferred("bots.review.local:review_checkout"),
            local_options=LocalReviewOptions,
            list_stages=lambda _: STAGES,
        ),
        Command(
            name="dismiss",
            summary="In a finding's thread, or with its id first: dismisses it, "
            "here and in later reviews.",
            text="reason",
            subject_kinds=("pull",),
            requires_human=True,
            handler=Deferred("bots.review.handlers.overrides:dismiss_finding"),
        ),
        Command(
            name="waive",
            summary="Passes the review check for this revision, without a review.",
            text="reason",
            text_required=True,
            subject_kinds=("pull",),
            requires_human=True,
            handler=Deferred("bots.review.handlers.overrides:waive_review"),
        ),
        Command(
            name=DISCUSS_COMMAND,
            summary="Answers a writer's reply under a finding, and may withdraw the finding.",
            text="reply",
            options=DiscussOptions,
            subject_kinds=("pull",),
            hidden=True,
            requires_human=True,
            answers=True,
            handler=Deferred("bots.review.threads.handlers:handle_thread_reply"),
            run=Deferred("bots.review.threads.run:discuss_finding"),
        ),
        Command(
            name=SETTLE_FINDING_COMMAND,
            summary="Resolves a withdrawn finding's thread, and updates the check.",
            hidden=True,
            handler=Deferred("bots.review.handlers.overrides:publish_withdrawn_finding"),
        ),
        Command(
            name=RECONSIDER_REVIEW_COMMAND,
            summary="Starts the automatic review that a case deferred, or "
            "reports why not on its check.",
            hidden=True,
            handler=Deferred("bots.review.handlers.triggers:reevaluate_automatic_review"),
        ),
        Command(
            name="hear-concern",
            summary="Reopens a certificate when a writer starts a thread or requests changes.",
            hidden=True,
            handler=Deferred("bots.review.handlers.overrides:handle_new_concern"),
        ),
        Command(
            name=SYNC_THRESHOLD_COMMAND,
            summary="Updates the checks of open pull requests for a new `block_at`.",
            hidden=True,
            subscribes_to=frozenset({"push", "sweep"}),
            handler=Deferred("bots.review.handlers.severity_threshold:sync_severity_threshold"),
        ),
        Command(
            name="follow-base",
            summary="Looks for reviewed pull requests whose merge base a push has changed.",
            hidden=True,
            subscribes_to=frozenset({"push"}),
            handler=Deferred("bots.review.handlers.checks:handle_base_push"),
        ),
        Command(
            name=RECHECK_REVIEW_COMMAND,
            summary="Reviews again, or updates the check, "
            "after a pull request's merge base has changed.",
            hidden=True,
            handler=Deferred("bots.review.handlers.triggers:recheck_after_base_change"),
        ),
        Command(
            name="file-leftovers",
            summary="Files the minor findings that Janitor's own pull request was merged with.",
            hidden=True,
            handler=Deferred("bots.review.handlers.follow_up_issues:file_follow_up_issues"),
        ),
        Command(
            name="check-merge-group",
            summary="Tells a merge queue whether its pull requests are certified.",
            hidden=True,
            handler=Deferred("bots.review.handlers.checks:check_merge_group"),
        ),
    ),
)
