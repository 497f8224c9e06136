"""Decides, without a session, whether a reply in a review thread gets one."""

from app.domain.commands import DISCUSS_COMMAND, RESPOND_COMMAND
from app.github.reads.threads import list_review_threads
from app.jobs.execution.invocation import Invocation
from app.text.markdown_parser import ParsedMarkdown
from app.text.mentions import iter_mentions
from bots.shared.conversation import forward_request, is_covered_by_change_request
from bots.shared.review_state import index_finding_threads, load_review_record

# A program with a person's account may reply to every answer.
MAX_SESSIONS_PER_THREAD = 5
SESSION_LIMIT_MESSAGE = (
    f"Janitor has answered {MAX_SESSIONS_PER_THREAD} replies in this thread, and answers no more. "
    "`/janitor ask QUESTION`, `/janitor fix` and `/janitor dismiss REASON` still work."
)


async def handle_thread_reply(invocation: Invocation) -> None:
    request = invocation.request
    assert request.post, "request.post is the reply"
    finding_id = await _find_finding_id(invocation, request.post.thread)
    if finding_id is None:
        # Plain language that accompanies a command is explicit, but its text lacks the mention.
        mentions = iter_mentions(ParsedMarkdown(request.text), invocation.context.github.app.slug)
        if not request.is_implicit or any(mentions):
            await _acknowledge_implicit_post(invocation)
            await forward_request(invocation.context, RESPOND_COMMAND)
        return
    if await is_covered_by_change_request(invocation):
        return
    request = request.replace(options={"finding": finding_id})
    session_count = sum(
        1
        for job in await invocation.list_recent_jobs()
        if (job.request.command, job.request.options) == (DISCUSS_COMMAND, request.options)
    )
    if session_count >= MAX_SESSIONS_PER_THREAD:
        await invocation.reply(SESSION_LIMIT_MESSAGE, deduplication_key=f"limit of {finding_id}")
        return
    await _acknowledge_implicit_post(invocation)
    await invocation.start_job(request)


async def _acknowledge_implicit_post(invocation: Invocation) -> None:
    if invocation.request.is_implicit:
        await invocation.acknowledge_post()


async def _find_finding_id(invocation: Invocation, thread_id: int | None) -> str | None:
    number = invocation.subject.number
    record = await load_review_record(invocation, number)
    if not record.findings:
        return None
    github = invocation.context.github
    threads = index_finding_threads(github, await list_review_threads(github, number))
    for finding in record.findings:
        if finding.id in threads and threads[finding.id].id == thread_id:
            return finding.id
    return None
