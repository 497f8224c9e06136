"""Answers a question about the code, and turns the answer's file references into permalinks."""

from pydantic import Field

from app.core.model import Strict
from app.core.outcome import Outcome, Verdict
from app.jobs.delivery.github_job import GitHubJob
from bots.shared.conversation import format_answer


class CodeAnswer(Strict):
    answer: str = Field(
        min_length=1, description="Markdown, with the answer itself in the first sentence."
    )


async def answer_question(job: GitHubJob) -> Outcome:
    start = await job.begin_read_only()
    diff = await job.git.diff(start.merge_base, start.commit) if start.merge_base else None
    async with job.conversation() as agent:
        response = await agent.read("answer", "ask/answer", CodeAnswer, diff=diff)

    details = await format_answer(job, response.answer)
    return Outcome(verdict=Verdict.DONE, headline="Answered.", details=details)
