"""Answers the operator in one agent turn, which sees only a summary and can only offer a button."""

import json

from pydantic import Field

from app.core.clock import now
from app.core.model import Strict
from app.core.outcome import CheckButton, Outcome, Verdict
from app.domain.limits.throttling import BotPauses
from app.jobs.delivery.github_job import GitHubJob
from app.settings.sections.repository import RepositorySettings

MAX_ANSWER_CHARACTERS = 4000
MAX_REASON_CHARACTERS = 300
ALL_BOTS = "all"


class PauseSuggestion(Strict):
    bot: str = Field(description='One of the listed bots, or "all".')
    reason: str = Field(description="One sentence.")


class AssistantAnswer(Strict):
    answer: str = Field(min_length=1, description="Plain text, in a few sentences.")
    pause: PauseSuggestion | None = Field(
        default=None, description="Only if a pause is asked for, or the record calls for one."
    )


async def answer_operator_question(job: GitHubJob) -> Outcome:
    bot_modes = _get_bot_modes(job.settings)
    pauses = await job.records.get(BotPauses) or BotPauses()
    sections = {
        "repository": job.request.repository.full_name,
        "now": now(),
        "bots": bot_modes,
        "paused_by_the_operator": job.settings.paused,
        "pauses": pauses.reasons,
        "budget": job.settings.budget.repository.model_dump(exclude_none=True),
        **await job.summarize_repository(),
    }
    summary = "\n".join(
        f"{name}: {json.dumps(value, default=str, ensure_ascii=False)}"
        for name, value in sections.items()
    )
    response = await job.run_single_turn(
        "Answer", "assistant/answer", AssistantAnswer, question=job.request.text, summary=summary
    )
    return Outcome(
        verdict=Verdict.DONE,
        headline="Answered a question from stored records.",
        details=response.answer[:MAX_ANSWER_CHARACTERS],
        buttons=_build_pause_buttons(response.pause, [*bot_modes, ALL_BOTS]),
    )


def _get_bot_modes(settings: RepositorySettings) -> dict[str, object]:
    return {
        key: section.model_dump(include={"auto", "shadow", "paused"})
        for key, section in settings
        if section is settings.get_section(key)  # Skip the fields that are not a bot's section.
    }


def _build_pause_buttons(
    pause: PauseSuggestion | None, valid_bots: list[str]
) -> tuple[CheckButton, ...]:
    if pause is None:
        return ()
    bot = pause.bot.strip().lower()
    if bot not in valid_bots:
        return ()
    label = "Pause every bot" if bot == ALL_BOTS else f"Pause {bot}"
    description = pause.reason[:MAX_REASON_CHARACTERS]
    return (CheckButton(command=f"pause {bot}", label=label, description=description),)
