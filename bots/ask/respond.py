"""Responds to plain language: answers it, or starts the command that it asks for."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from app.core.clock import now
from app.core.model import Strict
from app.core.outcome import Outcome, Verdict
from app.jobs.delivery.github_job import GitHubJob
from app.jobs.execution.invocation import Invocation
from app.text.markdown import format_code, join_paragraphs
from bots.shared import conversation

# A program with a person's account may reply to every answer.
MAX_RESPONSES_PER_HOUR = 8
RESPONSE_LIMIT_MESSAGE = (
    f"Janitor responds to {MAX_RESPONSES_PER_HOUR} messages an hour from one person here. "
    "Commands such as `/janitor ask QUESTION` still work."
)

# No other command is ever inferred, because the others merge, release, override or configure.
type InferableCommand = Literal["fix", "implement", "review", "reproduce", "refactor"]


class MentionAnswer(Strict):
    reply: str = Field(
        description="Markdown: the answer or, with a command, what you understood. May be empty."
    )
    command: InferableCommand | None = Field(
        default=None, description="The work to start, if the message asks for any."
    )


async def handle_mention(invocation: Invocation) -> None:
    if await conversation.is_covered_by_change_request(invocation):
        return
    if await _count_recent_responses(invocation) >= MAX_RESPONSES_PER_HOUR:
        key = f"response limit of {invocation.request.sender.login} on {now().date()}"
        await invocation.reply(RESPONSE_LIMIT_MESSAGE, deduplication_key=key)
        return
    if invocation.request.is_implicit:
        await invocation.acknowledge_post()
    await invocation.start_job(invocation.request)


async def _count_recent_responses(invocation: Invocation) -> int:
    request = invocation.request
    return sum(
        1
        for job in await invocation.list_recent_jobs()
        if (job.request.command, job.request.sender) == (request.command, request.sender)
        and job.created_at > now() - timedelta(hours=1)
    )


async def respond_to_mention(job: GitHubJob) -> Outcome:
    subject = job.request.subject
    assert subject, "request.subject is where Janitor was mentioned"
    start = await job.begin_read_only()
    diff = await job.git.diff(start.merge_base, start.commit) if start.merge_base else None
    async with job.conversation() as agent:
        response = await agent.read("respond", "ask/respond", MentionAnswer, diff=diff)

    reply = await conversation.format_answer(job, response.reply)
    if response.command is None:
        if not reply:
            return conversation.NO_REPLY_OUTCOME
        await conversation.post_reply(job, reply)
        return Outcome(verdict=Verdict.DONE, headline="Answered.", details=reply)

    name = format_code(response.command)
    if subject.kind not in job.context.registry.commands[response.command].subject_kinds:
        other_kind = "a pull request" if subject.kind == "issue" else "an issue"
        headline = f"Nothing started, because {name} works only on {other_kind}."
        await conversation.post_reply(job, join_paragraphs(f"**{headline}**", reply))
        return Outcome(verdict=Verdict.DONE, headline=headline, details=reply)
    headline = f"Starting {name}."
    await conversation.post_reply(job, join_paragraphs(f"**{headline}**", reply))
    await conversation.forward_request(job.context, response.command)
    return Outcome(verdict=Verdict.DONE, headline=headline, details=reply)
