"""Answers a writer's reply under a finding: explains it, withdraws it, or starts a `fix`."""

from functools import partial
from typing import Literal

from pydantic import Field

from app.core.model import Model, Strict
from app.core.outcome import Outcome, Verdict
from app.domain.commands import FIX_COMMAND
from app.domain.records.learned_rules import InvalidRuleError, LearnedRules
from app.domain.records.pulls.review import ReviewFinding, ReviewRecord
from app.jobs.delivery.github_job import GitHubJob
from app.jobs.delivery.outsiders import has_outsider_text
from app.text.markdown import format_code, join_paragraphs
from bots.review import SETTLE_FINDING_COMMAND, DiscussOptions
from bots.review.threads.rules import find_withdrawal_blocker, is_rule_attributable_to_writer
from bots.shared import conversation

MAX_REASON_BYTES = 500
DISMISS_HINT = "`/janitor dismiss REASON` overrides it."


class ProposedRule(Strict):
    text: str = Field(min_length=1, description="One or two sentences that stand alone.")
    path: str = Field(default="", description="A file, directory or glob. Empty for all files.")


class ThreadAnswer(Strict):
    action: Literal["explain", "withdraw", "fix"]
    reply: str = Field(description="Markdown, under 120 words. Empty if no answer is needed.")
    rule: ProposedRule | None = None


class WithdrawalDecision(Model):
    blocker: str | None


async def discuss_finding(job: GitHubJob) -> Outcome:
    subject = job.request.subject
    assert subject, "request.subject is the pull request of the finding"
    start = await job.begin_read_only()
    key = ReviewRecord.get_key(subject.number, shadow=job.writer.shadow)
    finding = await job.run_checkpointed("finding", ReviewFinding, partial(_load_finding, job, key))
    # On a person's pull request, "please fix" without a mention is meant for its author.
    is_own_pull = subject.author and subject.author.login == job.context.github.app.login
    may_fix = bool(is_own_pull) or not job.request.is_implicit
    async with job.conversation() as agent:
        answer = await agent.read(
            "discuss", "review/discuss", ThreadAnswer, start=start, finding=finding, may_fix=may_fix
        )

    reply = await conversation.format_answer(job, answer.reply)
    status = ""
    is_withdrawn = False
    starts_fix = answer.action == "fix" and may_fix
    if starts_fix:
        status = f"**Starting {format_code(FIX_COMMAND)}.**"
    elif answer.action == "withdraw" and finding.state == "open" and reply:
        withdraw = partial(_withdraw_finding, job, key, finding, answer.reply)
        blocker = (await job.run_checkpointed("withdrawal", WithdrawalDecision, withdraw)).blocker
        is_withdrawn = blocker is None
        status = f"**{finding.id} is withdrawn.**"
        if blocker:
            status = f"**{finding.id} stays open**, because {blocker}. {DISMISS_HINT}"
            reply = f"The agent would withdraw it: {reply}"
    rule_notice = await _store_rule(job, answer.rule) if answer.rule else ""
    body = join_paragraphs(status, reply, rule_notice)
    if not body:
        return conversation.NO_REPLY_OUTCOME

    try:
        await conversation.post_reply(job, body)
    finally:  # The check must follow the record even if the thread is locked.
        if is_withdrawn:
            await job.context.enqueue_command(
                f"{job.writer.scope}/settle", SETTLE_FINDING_COMMAND, subject, finding.id
            )
    if starts_fix:
        await conversation.forward_request(job.context, FIX_COMMAND)
    headline = f"Withdrew {finding.id}." if is_withdrawn else f"Replied under {finding.id}."
    return Outcome(verdict=Verdict.DONE, headline=headline, details=body)


async def _load_finding(job: GitHubJob, key: str) -> ReviewFinding:
    record = await job.records.get(ReviewRecord, key) or ReviewRecord()
    return record.get_finding(job.options(DiscussOptions).finding)


async def _withdraw_finding(
    job: GitHubJob, key: str, finding: ReviewFinding, explanation: str
) -> WithdrawalDecision:
    subject = job.request.subject
    assert subject
    pull = await job.context.github.fetch_pull(subject.number)
    blocker = find_withdrawal_blocker(
        await job.records.get(ReviewRecord, key) or ReviewRecord(),
        finding,
        {subject.head_sha, job.start.commit, pull.head.sha},
        has_outsider_text=finding.security and await has_outsider_text(job),
    )
    if blocker:
        return WithdrawalDecision(blocker=blocker)
    summary = job.sanitize_markdown(" ".join(explanation.split()), MAX_REASON_BYTES)
    sender = format_code(job.request.sender.login)
    reason = f"Withdrawn after a reply by {sender}. {' '.join(summary.split())}"

    def apply_withdrawal(record: ReviewRecord) -> ReviewRecord:
        current = record.get_finding(finding.id)
        if current.state != "open":  # A writer has dismissed it in the meantime.
            return record
        return record.with_findings([current.replace(state="dismissed", reason=reason)])

    await job.records.update(ReviewRecord, key, apply_withdrawal)
    return WithdrawalDecision(blocker=None)


async def _store_rule(job: GitHubJob, proposed: ProposedRule) -> str:
    """Store `proposed` as the writer's rule, and return a sentence that says what happened."""
    request = job.request
    assert request.post, "request.post is the writer's reply"
    if not is_rule_attributable_to_writer(
        proposed.text, request.text, has_outsider_text=await has_outsider_text(job)
    ):
        return "No rule was stored. `/janitor remember TEXT` stores one."
    thread_url = f"{job.context.github.web_url}/pull/{request.number}#discussion_r{request.post.id}"

    def add_rule(rules: LearnedRules) -> LearnedRules:
        return rules.with_rule(
            proposed.text,
            proposed.path,
            author=request.sender.login,
            source_url=thread_url,
            created_at=request.at,
        )

    try:
        if job.writer.shadow:  # A rule would change the prompts of live bots.
            rules = add_rule(await job.records.get(LearnedRules) or LearnedRules())
        else:
            rules = await job.records.update(LearnedRules, "", add_rule)
    except InvalidRuleError as error:
        return f"No rule was stored. {error}"
    rule = rules.find_rule(proposed.text, proposed.path)
    assert rule, "with_rule has added the rule or found it"
    return (
        f"Stored for later sessions; `/janitor forget {rule.id}` removes it:\n\n"
        f"> {rule.format_markdown()}"
    )
