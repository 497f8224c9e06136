"""Replies to a writer's plain language, and passes it on to the command that it asks for."""

from contextlib import suppress

from app.core.outcome import Outcome, Verdict
from app.domain.branch_names import is_release_branch
from app.github.errors import GitHubNotFoundError
from app.github.models import Pull
from app.jobs.context.request_context import RequestContext
from app.jobs.delivery.github_job import GitHubJob
from app.jobs.execution.invocation import Invocation
from app.jobs.execution.status_reporters import ANSWER_WRITE_NAME, build_reply
from app.text.markdown import join_paragraphs
from bots.shared.references import link_references, list_cited_paths

MAX_ANSWER_BYTES = 20_000
MAX_CHECKED_FILES = 50
NO_REPLY_OUTCOME = Outcome(verdict=Verdict.DONE, headline="The post needed no reply.")


async def format_answer(job: GitHubJob, markdown: str) -> str:
    """Sanitize the agent's `markdown`, and turn its file references into permalinks."""
    answer = job.sanitize_markdown(markdown.strip(), MAX_ANSWER_BYTES)
    commit = job.start.commit
    files = set(await job.git.list_files(commit))
    cited_paths = [path for path in list_cited_paths(answer) if path in files]
    line_counts = {}
    for path in cited_paths[:MAX_CHECKED_FILES]:
        content = await job.git.read_file(commit, path) or b""
        line_counts[path] = len(content.splitlines())
    base_url = f"{job.context.github.web_url}/blob/{commit}"
    return link_references(answer, line_counts, files, base_url)


async def post_reply(job: GitHubJob, body: str) -> None:
    """Reply to the job's post. The write's name is the one that marks a job as reported."""
    assert job.request.number, "request.number is the subject of the post"
    body = join_paragraphs(body, f"<sub>{job.formatted_cost}</sub>")
    with suppress(GitHubNotFoundError):  # The thread has been deleted.
        reply = build_reply(job.request.number, job.request.post, body)
        await job.context.writer.send(ANSWER_WRITE_NAME, reply)


async def forward_request(context: RequestContext, command: str) -> None:
    """Submit `command`, once, with the sender, time, text and head of the context's request.

    It is authorized and ordered like the same command typed in that post.
    """
    request = context.request
    assert request.post, "only a post's request is forwarded"
    forwarded = request.replace(
        command=command,
        options={},
        forwarded_by=request.command,
        is_implicit=False,
        started_by=None,
    )
    key = f"{request.repository.id}/{request.post.kind} {request.post.id} as {command}"
    await context.inbox.add_requests(key, [forwarded], retain_key=True)


def should_fix_requested_changes(context: RequestContext, pull: Pull) -> bool:
    """Return whether a writer's request for changes on `pull` starts a `fix`."""
    is_own = pull.user.login == context.github.app.login
    return is_own and pull.state == "open" and not is_release_branch(pull.head.ref)


async def is_covered_by_change_request(invocation: Invocation) -> bool:
    """Return whether the post is a comment of a review that starts a `fix`, which answers it."""
    context = invocation.context
    post = invocation.request.post
    author = invocation.subject.author
    if not (post and post.review and author and author.login == context.github.app.login):
        return False
    if not should_fix_requested_changes(context, await invocation.get_pull()):
        return False
    reviews = await context.github.list_change_requests(invocation.subject.number)
    return any(review.id == post.review for review in reviews)
