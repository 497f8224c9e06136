"""Loads the facts of one case. Results for another revision are discarded."""

from collections.abc import Sequence
from dataclasses import replace

from app.core.clock import now
from app.core.requests import Subject
from app.domain.cases import (
    AdmissionDecision,
    Case,
    CaseStage,
    needs_writer_approval,
    select_effective_decision,
)
from app.domain.records.cases import WriterOverrides
from app.domain.records.implement import ImplementationResult, RepairHandover
from app.domain.records.judge import JudgeAssessment
from app.domain.records.pulls.review import ReviewRecord
from app.domain.records.triage import CaseAssessment, TriageAssessment, get_subject_revision
from app.domain.states.attempts import AttemptCounter
from app.domain.states.case_rules import CaseFacts, CaseState, JobFailure
from app.github.models import Issue, Pull
from app.jobs.execution.intake_policy import check_intake_and_consume_quota
from app.jobs.execution.invocation import Invocation
from app.store.tables.jobs import JobRow
from app.text.issue_references import parse_closing_references
from bots.cases.attempts import count_attempts, find_job_failure
from bots.cases.linked_pulls import format_pull_status, is_current_pull, list_linked_pulls
from bots.cases.pull_facts import add_review_facts, is_released, load_draft_reason, load_merge_state
from bots.enabled_bots import EnabledBots
from bots.shared.case_decisions import find_source_decline, list_command_decisions

# After a shadow run, the case continues as if that bot were disabled.
SHADOW_MODE_REASON = "`{}` is in shadow mode."


class RemovedIssue(Issue):
    """A placeholder for an issue that was deleted or transferred."""


class CaseFactsLoader:
    def __init__(
        self, invocation: Invocation, item: Issue, previous_case: Case, jobs: Sequence[JobRow]
    ) -> None:
        """`item` is the issue or pull request, and `jobs` are the case's jobs, newest first."""
        self.item = item
        self.previous_case = previous_case
        self.case = previous_case
        self.enabled_bots = EnabledBots(invocation.context.settings)
        self.subject = item.to_subject()
        self.revision = get_subject_revision(self.subject)
        self.active_jobs = [job for job in jobs if job.outcome is None]
        self.latest_outcome = jobs[0].outcome if jobs else None  # None while that job runs.
        self.triage_result: TriageAssessment | None = None
        self.judge_result: JudgeAssessment | None = None
        self.linked_case: Case | None = None
        self._awaits_admission = False
        self._source_decline: AdmissionDecision | None = None
        self._invocation = invocation
        self._context = invocation.context
        self._jobs = jobs
        self._disabled_bots = self.enabled_bots.get_disabled_reasons(
            item.labels, is_own=previous_case.is_own
        )

    @property
    def is_closed_if_declined(self) -> bool:
        return self.case.is_own or (
            self.case.kind == "issue" and self.enabled_bots.get_setting("judge", "close_declined")
        )

    async def load_facts_and_update_case(self) -> CaseFacts:
        """Return the facts, and update `case` except for its stage, owner and reason."""
        item = self.item
        overrides = (
            await self._context.records.get(WriterOverrides, item.number) or WriterOverrides()
        )
        self.triage_result = await self._load_assessment(TriageAssessment, "triage")
        self.judge_result = await self._load_assessment(JudgeAssessment, "judge")
        if isinstance(item, Pull):
            await self._link_issue(item)
            if item.state == "open":
                self._source_decline = await find_source_decline(self._invocation, item)
        decision = self._select_decision(overrides)
        rejection = "" if decision else await self._check_intake()
        if decision is None and not rejection:
            decision = self._get_implicit_decision()
        assessment = self.judge_result or self.triage_result
        is_snoozed = overrides.snoozed_until is not None and overrides.snoozed_until > now()
        self.case = self.case.replace(
            title=item.title,
            decision=decision,
            category=assessment.category if assessment else self.case.category,
            snoozed_until=overrides.snoozed_until if is_snoozed else None,
            active_bot=self._get_active_bot(),
        )
        deferral_reasons = (
            job.progress.current for job in self.active_jobs if job.state == "waiting"
        )
        facts = CaseFacts(
            kind=self.case.kind,
            state=item.state,
            is_deleted=isinstance(item, RemovedIssue),
            is_own=self.case.is_own,
            disabled_bots=self._disabled_bots,  # Shared, so the additions below are included.
            active_bot=self.case.active_bot,
            deferral_reason=next(deferral_reasons, ""),
            snoozed_until=self.case.snoozed_until,
            failure=self._find_failure(overrides),
            starts_jobs=self.enabled_bots.is_pipeline_enabled,
            previous_ending=self._get_previous_ending(),
            intake_rejection=rejection,
            awaits_admission=self._awaits_admission,
            triaged=self.triage_result is not None,
            decision=self.case.decision,
        )
        if isinstance(item, Pull):
            facts = await self._add_pull_facts(item, facts)
        else:
            facts = await self._add_issue_facts(facts)
        for bot, attempts in self.case.attempts.items():
            is_finished = attempts.is_exhausted or (bot == "implement" and attempts.completed)
            if is_finished and self.enabled_bots.is_in_shadow(bot):
                self._disabled_bots.setdefault(bot, SHADOW_MODE_REASON.format(bot))
        if self.case.decision is None and not rejection:
            self.case = self.case.replace(decision=self._get_implicit_decision())
        self.case = self.case.replace(
            needs_writer_approval=needs_writer_approval(self.case, self.linked_case)
        )
        return replace(facts, attempts=self.case.attempts, decision=self.case.decision)

    def _find_failure(self, overrides: WriterOverrides) -> JobFailure | None:
        failure = find_job_failure(self._jobs, self.subject, overrides)
        if failure is None or not failure.is_automatic:
            return failure
        bot = self._context.registry.get_bot_for_command(self._jobs[0].request.command)
        return None if self.enabled_bots.is_in_shadow(bot.key) else failure

    def _get_previous_ending(self) -> CaseState | None:
        case = self.previous_case
        return CaseState(case.stage, case.owner, case.reason) if case.stage.is_finished else None

    def _get_active_bot(self) -> str:
        if not self.active_jobs:
            return ""
        return self._context.registry.get_bot_for_command(self.active_jobs[0].request.command).key

    async def _load_assessment[T: CaseAssessment](
        self, record_class: type[T], bot: str
    ) -> T | None:
        """Return the stored assessment of `bot`, unless it is outdated or from a shadow run."""
        assessment = await self._context.records.get(record_class, self.item.number)
        decision = self._get_previous_decision()
        revision = get_subject_revision(decision.subject) if decision else self.revision
        if assessment is None or get_subject_revision(assessment.subject) != revision:
            return None
        if assessment.shadow and not self.enabled_bots.is_all_in_shadow:
            if self.enabled_bots.is_in_shadow(bot):
                self._disabled_bots[bot] = SHADOW_MODE_REASON.format(bot)
            return None
        return assessment

    def _get_previous_decision(self) -> AdmissionDecision | None:
        """Return the stored decision, if it still applies.

        A bot admits only the text that it read, so an edit before work begins voids its decision.
        """
        case = self.previous_case
        decision = case.decision
        if decision is None or (decision.shadow and not self.enabled_bots.is_all_in_shadow):
            return None
        has_work_begun = case.linked or any(
            job.request.command == "implement" for job in self._jobs
        )
        is_edited = (
            case.kind == "issue"
            and self.item.state == "open"
            and get_subject_revision(decision.subject) != self.revision
        )
        if is_edited and decision.admitted and not decision.by_person and not has_work_begun:
            return None
        return decision

    def _select_decision(self, overrides: WriterOverrides) -> AdmissionDecision | None:
        triage_decision = None
        if self.triage_result and self.enabled_bots.get_setting("triage", "mode") == "decide":
            triage_decision = self.triage_result.to_decision("triage")
        linked_decline = None
        if self.case.is_own and self.linked_case and self.linked_case.is_declined:
            linked_decline = self.linked_case.decision
        return select_effective_decision(
            self._get_previous_decision(),
            triage_decision,
            self.judge_result.to_decision("judge") if self.judge_result else None,
            linked_decline,
            self._source_decline,
            *list_command_decisions(self._jobs),
            overrides.decision,
        )

    def _get_implicit_decision(self) -> AdmissionDecision | None:
        """Admit a triaged pull request if the judge is disabled, so that no push retriages it."""
        if self.case.kind != "pull" or self.item.state != "open":
            return None
        is_past_triage = self.triage_result is not None or "triage" in self._disabled_bots
        if not is_past_triage or "judge" not in self._disabled_bots:
            return None
        return AdmissionDecision(
            admitted=True,
            decided_by="",
            subject=self.subject,
            at=now(),
            shadow=self.enabled_bots.is_all_in_shadow,
        )

    async def _check_intake(self) -> str:
        """Return why the case stays at intake, or an empty string."""
        item = self.item
        if isinstance(item, Pull):
            if self.case.is_own or {"triage", "judge"} <= self._disabled_bots.keys():
                return ""  # The review bot applies the intake policy itself.
            if item.draft:
                return "It is a draft."
        elif self.enabled_bots.is_enabled("triage"):
            reason = self.enabled_bots.get_label_exclusion_reason("triage", item.labels)
            if reason:
                return reason
        if item.state == "closed" or self.case.passed_intake == self.revision:
            return ""
        job_key = f"case {item.number} {self.revision}"
        rejection = await check_intake_and_consume_quota(
            self._invocation, item.user.to_actor(), job_key
        )
        self._awaits_admission = bool(rejection) and not item.user.to_actor().is_bot
        self.case = self.case.replace(passed_intake="" if rejection else self.revision)
        return rejection or ""

    async def _link_issue(self, pull: Pull) -> None:
        """Link the issue that `pull` closes. An edit never unlinks Janitor's own pull request."""
        references = parse_closing_references(pull.body, self._context.github.repository.full_name)
        number = references[-1] if references else None
        if self.case.is_own and self.case.linked:
            number = self.case.linked
        linked_case = await self._context.cases.get(number) if number else None
        self.linked_case = linked_case if linked_case and linked_case.kind == "issue" else None
        self.case = self.case.replace(linked=number)

    async def _add_issue_facts(self, facts: CaseFacts) -> CaseFacts:
        number = self.item.number
        decision = self.case.decision
        result = (
            await self._context.records.get(ImplementationResult, number) or ImplementationResult()
        )
        pulls = await list_linked_pulls(self._context.cases, number, result)
        # A decision on a closed issue asks for no new work, so the issue keeps its pull request.
        is_closed_with_pull = facts.state == "closed" and self.previous_case.linked is not None
        new_work_decision = None if is_closed_with_pull else decision
        self.linked_case = next(
            (pull for pull in reversed(pulls) if is_current_pull(pull, new_work_decision)), None
        )
        if facts.state == "closed" and await self._was_just_merged(self.linked_case):
            # The issue follows its pull request, whose merge event has not been handled yet.
            facts = replace(facts, state="open")
        restart_count = len(
            [pull for pull in pulls if pull.abandoned and pull.stage == CaseStage.CLOSED]
        )
        self.case = self.case.replace(linked=self.linked_case.number if self.linked_case else None)
        admitted_subject = decision.subject if decision else None
        self.case = count_attempts(
            self.case,
            self._jobs,
            self.enabled_bots,
            {"triage": self.subject, "judge": self.subject, "implement": admitted_subject},
            restart_count,
        )
        return replace(
            facts,
            pull=self.linked_case,
            restart_count=restart_count,
            no_pull_reason=self._get_no_pull_reason(pulls, result),
        )

    def _get_no_pull_reason(self, pulls: list[Case], result: ImplementationResult) -> str:
        decision = self.case.decision
        if decision and decision.command not in ("", "implement"):
            headlines = (job.outcome.headline for job in self._jobs if job.outcome)
            return next(headlines, self.previous_case.reason)
        attempts = self.case.attempts.get("implement", AttemptCounter())
        if not attempts.completed or self.enabled_bots.is_in_shadow("implement"):
            return ""
        if pull := next((pull for pull in pulls if pull.number == result.pull), None):
            reason = f"Its pull request #{pull.number} is {format_pull_status(pull)}."
        else:
            reason = result.reason or attempts.last_outcome_text
        return f"{reason} `/janitor implement` tries again."

    async def _was_just_merged(self, pull: Case | None) -> bool:
        if pull is None or pull.merged_at:
            return False
        return (await self._context.github.fetch_pull(pull.number)).merged

    async def _add_pull_facts(self, pull: Pull, facts: CaseFacts) -> CaseFacts:
        records = self._context.records
        subjects: dict[str, Subject | None] = dict.fromkeys(
            ("triage", "judge", "review"), self.subject
        )
        self.case = count_attempts(self.case, self._jobs, self.enabled_bots, subjects)
        is_review_in_shadow = self.enabled_bots.is_in_shadow("review")
        key = ReviewRecord.get_key(
            pull.number, shadow=is_review_in_shadow and self.enabled_bots.is_all_in_shadow
        )
        reviews = await records.get(ReviewRecord, key) or ReviewRecord()
        if pull.merged_at:
            self.case = self.case.replace(merged_at=pull.merged_at)
            return replace(
                facts, state="merged", is_released=await is_released(self._invocation, self.case)
            )

        if is_review_in_shadow and not self.enabled_bots.is_all_in_shadow:
            self._disabled_bots.setdefault("review", SHADOW_MODE_REASON.format("review"))
        facts = await add_review_facts(self._invocation, self.case, pull, reviews, facts)
        if self.case.is_own:
            facts = replace(facts, draft_reason=await load_draft_reason(self._invocation, pull))
        handover = await records.get(RepairHandover, pull.number)
        merge_state = await load_merge_state(
            self._invocation, pull, shadow=self.enabled_bots.is_all_in_shadow
        )
        is_overridden = reviews.waiver is not None or any(
            finding.state == "dismissed" for finding in reviews.findings
        )
        is_unblocked = not merge_state.blockers if merge_state else is_overridden
        is_repaired = facts.review == "passed" and is_unblocked
        # If it is open after Janitor closed it, a person has reopened it or GitHub refused.
        if self.case.abandoned and self.case.close_attempted and pull.state == "open":
            self.case = self.case.replace(is_kept_open=True)
        if handover and handover.head == pull.head.sha and not is_repaired:
            facts = replace(
                facts,
                handover_reason=handover.reason,
                has_human_activity=handover.by_person or is_overridden or self.case.is_kept_open,
            )
        if merge_state:
            facts = replace(
                facts, blockers=merge_state.reason, blocked_on_person=merge_state.needs_person
            )
        return facts
