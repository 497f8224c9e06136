"""Reports a job on GitHub, in one status comment or one check run that is edited in place."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from app.core.bot import Command
from app.core.outcome import CheckButton, Outcome, Verdict
from app.core.requests import CommandLocation, Subject
from app.github.errors import GitHubNotFoundError
from app.github.writes.base import WriteResult
from app.github.writes.checks import (
    CheckRunAnnotation,
    CheckRunConclusion,
    CheckRunState,
    CreateCheckRun,
    UpdateCheckRun,
)
from app.github.writes.outbox import OutboxWriter
from app.github.writes.posts import CreateComment, ReplyToThread, UpdateComment
from app.jobs.execution import status_messages
from app.store.tables.jobs import JobRow

FINAL_MARKER_NAME = "last word"  # A stored write name.
ANSWER_WRITE_NAME = "answer"

# `neutral` and `skipped` satisfy a required check, so every verdict but DONE must avoid them.
CONCLUSIONS: dict[Verdict, CheckRunConclusion] = {
    Verdict.DONE: "success",
    Verdict.ATTENTION: "failure",
    Verdict.FAILED: "action_required",
    Verdict.HELD: "action_required",
    Verdict.STOPPED: "cancelled",
    Verdict.SUPERSEDED: "cancelled",
}


class StatusReporter(ABC):
    update_interval_seconds = 0  # The minimum time between two progress updates.

    def __init__(
        self, writer: OutboxWriter, command: Command, subject: Subject, options: Mapping[str, Any]
    ) -> None:
        self._writer = writer
        self._command = command
        self._subject = subject
        self._options = options

    @abstractmethod
    async def create_report(self, job: JobRow) -> WriteResult:
        """Post the report, unless it exists."""

    @abstractmethod
    async def update_report(self, job: JobRow) -> None:
        """Update the report to the current state of `job`."""

    @abstractmethod
    async def has_final_report(self, job: JobRow) -> bool:
        """Return whether GitHub shows the job's outcome, regardless of the database state."""


class StatusCommentReporter(StatusReporter):
    async def create_report(self, job: JobRow) -> WriteResult:
        return await self._post_comment("status", job)

    async def update_report(self, job: JobRow) -> None:
        # The edit replaces the whole body, so it repeats the marker that identifies the comment.
        marker_names = (FINAL_MARKER_NAME, "status") if job.outcome else ("status",)
        edit = UpdateComment(
            id=(await self.create_report(job)).id,
            body=status_messages.format_status_comment(job, self._options),
            markers="".join(
                self._writer.create_lookup_context(name).marker for name in marker_names
            ),
        )
        try:
            await self._writer.send("status edit", edit, revise=True)
        except GitHubNotFoundError:  # Someone has deleted the comment.
            if job.outcome and not job.progress.retried_by:
                await self._post_comment(FINAL_MARKER_NAME, job)

    async def has_final_report(self, job: JobRow) -> bool:
        context = self._writer.create_lookup_context(FINAL_MARKER_NAME)
        comment = CreateComment(number=self._subject.number, body="")
        return await comment.find_previous_result(context) is not None

    async def _post_comment(self, name: str, job: JobRow) -> WriteResult:
        body = status_messages.format_status_comment(job, self._options)
        return await self._writer.send(name, CreateComment(number=self._subject.number, body=body))


class AnswerReporter(StatusReporter):
    async def create_report(self, job: JobRow) -> WriteResult:
        return WriteResult()

    async def update_report(self, job: JobRow) -> None:
        if job.outcome is None:
            return
        if job.outcome.verdict != Verdict.DONE:
            body = status_messages.format_status_comment(job, self._options)
        elif self._command.hidden:
            return  # Its job posts the reply, if there is any, before it acts on it.
        else:
            body = status_messages.format_report(job, self._options)
        reply = build_reply(self._subject.number, job.request.post, body)
        await self._writer.send(ANSWER_WRITE_NAME, reply)

    async def has_final_report(self, job: JobRow) -> bool:
        reply = build_reply(self._subject.number, job.request.post, "")
        context = self._writer.create_lookup_context(ANSWER_WRITE_NAME)
        return await reply.find_previous_result(context) is not None


class CheckRunReporter(StatusReporter):
    update_interval_seconds = 5

    async def create_report(self, job: JobRow) -> WriteResult:
        return await self._writer.send("check", self._build_queued_check())

    async def has_final_report(self, job: JobRow) -> bool:
        context = self._writer.create_lookup_context("check")
        check = await self._build_queued_check().find_previous_result(context)
        if check is None:
            return False
        return (await context.github.fetch_check_run(check.id)).conclusion is not None

    def _build_queued_check(self) -> CreateCheckRun:
        return CreateCheckRun(
            name=self._command.check_name or "",
            sha=self._subject.head_sha or "",
            number=self._subject.number,
            state=CheckRunState(title="Queued", summary="Waiting for a free worker."),
        )

    async def update_report(self, job: JobRow) -> None:
        update = UpdateCheckRun(id=(await self.create_report(job)).id, state=self._build_state(job))
        await self._writer.send("check update", update, revise=True)

    def _build_state(self, job: JobRow) -> CheckRunState:
        if job.state == "waiting":
            return CheckRunState(title="Waiting", summary=job.progress.current)
        if job.outcome is None:
            stage = job.progress.current
            return CheckRunState(
                title=f"In progress: {stage}" if stage else "In progress",
                summary="`/janitor stop` cancels it.",
                running=True,
            )
        return build_completed_check_state(
            self._command.name, job.outcome, status_messages.format_report(job, self._options)
        )


def create_reporter(
    writer: OutboxWriter, command: Command, subject: Subject, options: Mapping[str, Any]
) -> StatusReporter:
    if command.check_name:
        return CheckRunReporter(writer, command, subject, options)
    if command.answers:
        return AnswerReporter(writer, command, subject, options)
    return StatusCommentReporter(writer, command, subject, options)


def build_completed_check_state(command: str, outcome: Outcome, summary: str) -> CheckRunState:
    return CheckRunState(
        title=outcome.headline,
        summary=summary,
        conclusion=CONCLUSIONS[outcome.verdict],
        annotations=tuple(
            CheckRunAnnotation(**dict(annotation)) for annotation in outcome.annotations
        ),
        buttons=(
            CheckButton(command=command, label="Re-run", description="Run this check again"),
            *outcome.buttons,
        ),
    )


def build_reply(
    number: int, post: CommandLocation | None, body: str
) -> CreateComment | ReplyToThread:
    """Return a reply to `post`, in its review thread if it has one."""
    if post and post.thread:
        return ReplyToThread(number=number, thread=post.thread, body=body)
    return CreateComment(number=number, body=body)
