"""The only writer of cases: loads the facts, applies the state rules, and runs the effects."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from app.core.clock import now
from app.core.requests import USER_ORIGINS, Subject
from app.domain.cases import ADVANCE_CASE_COMMAND, FORCE_UPDATE_OPTION, Case, CaseStage
from app.domain.commands import CASE_WORK_COMMANDS
from app.domain.records.cases import ImplementationQueue, IssueBacklogCutoff, WriterOverrides
from app.domain.records.repository_state import SubjectSnapshot
from app.domain.states.case_rules import (
    CaseAction,
    CaseFacts,
    CaseState,
    determine_case_state,
    needs_person,
)
from app.github.errors import GitHubRefusedError
from app.github.models import GitHubAccount, Issue, Pull
from app.jobs.execution.invocation import Invocation
from app.store.queries.cases import TimelineEvent
from app.store.tables.jobs import JobRow
from app.text.markdown_parser import ParsedMarkdown
from app.text.mentions import iter_mentions
from bots.cases import actions, github_sync
from bots.cases.facts_loader import CaseFactsLoader, RemovedIssue
from bots.cases.pull_facts import is_released
from bots.enabled_bots import CASE_BOTS, ISSUE_BOTS, EnabledBots

OPEN_STAGES = [stage for stage in CaseStage if not stage.is_finished]
REMOVAL_EVENTS = ("issues.deleted", "issues.transferred")
INTERNAL_EVENTS = ("", "job")  # A follow-up command, or the end of a job.
# These can end a case or change whether it needs a person, even with the pipeline disabled.
STATE_ACTIONS = (
    "closed",
    "reopened",
    "deleted",
    "transferred",
    "ready_for_review",
    "converted_to_draft",
)
QUEUED_BEHIND_REPAIRS_REASON = "It is queued: repairs come first."
QUEUED_BEHIND_ISSUES_REASON = (
    "It is queued: `implement` takes the oldest first, up to `implement.limit` at a time."
)


async def handle_advance(invocation: Invocation) -> None:
    if invocation.context.settings_error:  # Every bot would appear to be disabled.
        return
    if invocation.request.subject is None:
        await _update_outdated_cases(invocation)
    elif await _is_relevant_event(invocation):
        await update_case(invocation)


async def update_case(invocation: Invocation) -> Case | None:
    """Update the subject's case. Jobs and writes are keyed by its state, so this is idempotent."""
    context = invocation.context
    previous_case = await context.cases.get(invocation.subject.number)
    jobs = await _list_case_jobs(invocation)
    item = await _fetch_subject(invocation, previous_case)
    if item is None or not (previous_case or await _should_create_case(invocation, item, jobs)):
        return None
    snapshot = SubjectSnapshot(subject=item.to_subject())
    if snapshot != await context.records.get(SubjectSnapshot, item.number):
        await context.records.put(snapshot, item.number)
    initial_case = previous_case or await _create_case(invocation, item)
    loader = CaseFactsLoader(invocation, item, initial_case, jobs)
    facts = await loader.load_facts_and_update_case()
    if await github_sync.reopen_if_admitted(invocation, loader):
        loader = CaseFactsLoader(invocation, item.replace(state="open"), initial_case, jobs)
        facts = await loader.load_facts_and_update_case()
    state = await _determine_state(invocation, loader, facts)
    case = _apply_state(loader, state)

    await actions.notify_review_and_merge(invocation, loader, case)
    if case != previous_case:
        await context.cases.save(case, list(_iter_timeline_events(previous_case, case)))
    await actions.apply_case_actions(invocation, loader, case, state)
    synced_case = await github_sync.sync_case_to_github(invocation, loader, case, state)
    if synced_case != case:
        await context.cases.save(synced_case, [])
        # GitHub sends no event if it refuses to close the subject.
        if synced_case.close_attempted and not case.close_attempted:
            await context.request_case_update(f"{context.writer.scope}/closed")
    return case


async def _is_relevant_event(invocation: Invocation) -> bool:
    """Return whether the request can change a case, without calling GitHub."""
    request = invocation.request
    subject = invocation.subject
    cases = invocation.context.cases
    app_login = invocation.context.github.app.login
    enabled_bots = EnabledBots(invocation.context.settings)
    event, _, action = request.event_type.partition(".")
    if request.sender.login == app_login and action in ("labeled", "unlabeled"):
        return False
    if request.options.get(FORCE_UPDATE_OPTION):
        return True
    if subject.kind == "issue" and enabled_bots.has_issue_bot:
        return True
    if subject.kind == "pull" and enabled_bots.is_pipeline_enabled:
        return True
    if event in INTERNAL_EVENTS:
        return bool(await cases.get(subject.number) or await _list_case_jobs(invocation))
    if subject.kind == "pull" and action == "opened":
        return subject.author is not None and subject.author.login == app_login
    if action in STATE_ACTIONS:
        return await cases.get(subject.number) is not None
    if action == "synchronize":
        case = await cases.get(subject.number)
        return case is not None and case.needs_person
    return False


async def _list_case_jobs(invocation: Invocation) -> list[JobRow]:
    return [
        job
        for job in await invocation.list_recent_jobs()
        if job.request.command in CASE_WORK_COMMANDS
    ]


async def _fetch_subject(invocation: Invocation, case: Case | None) -> Issue | None:
    if invocation.subject.kind == "pull":
        # Without the pipeline, a case only displays a job, which has just fetched the pull request.
        is_display_only = (
            invocation.request.event_type.partition(".")[0] in INTERNAL_EVENTS
            and not EnabledBots(invocation.context.settings).is_pipeline_enabled
        )
        may_be_stale = is_display_only and not invocation.request.options.get(FORCE_UPDATE_OPTION)
        cached_pull = (
            invocation.context.github.get_cached_pull(invocation.subject.number)
            if may_be_stale
            else None
        )
        return cached_pull or await invocation.get_pull()
    if invocation.request.event_type not in REMOVAL_EVENTS:
        try:
            return await invocation.context.github.fetch_issue(invocation.subject.number)
        except GitHubRefusedError as error:
            if error.status not in (404, 410):  # It is deleted, or issues are disabled.
                raise
    if case is None:
        return None
    return RemovedIssue(
        number=case.number, title=case.title, state="closed", user=GitHubAccount(login=case.author)
    )


async def _should_create_case(invocation: Invocation, item: Issue, jobs: Sequence[JobRow]) -> bool:
    """Return whether `item` becomes a case. A backlog issue needs a command or a required label."""
    if await invocation.context.records.get(WriterOverrides, item.number):
        return True
    if any(job.request.origin in USER_ORIGINS for job in jobs):
        return True
    is_own = item.user.login == invocation.context.github.app.login
    if item.state == "closed":
        if not isinstance(item, Pull):
            return False
        return is_own or (item.merged and invocation.request.event_type == "pull_request.closed")
    if invocation.subject.kind == "pull":
        return is_own or not await _is_backlog_pull(invocation, item)
    if await invocation.backlog.is_backlog_event(ISSUE_BOTS):
        return False
    github = invocation.context.github
    if _contains_command(item, github.app.slug) and await github.can_write(item.user.login):
        return False  # It was opened to give a command, such as `scan` or `release`.
    if invocation.request.event_type in ("issues.opened", "issues.reopened"):
        return True
    since = (await invocation.context.records.get(IssueBacklogCutoff) or IssueBacklogCutoff()).since
    is_new = since is not None and item.created_at is not None and item.created_at > since
    if is_new and not await _was_opened_in_backlog(invocation, item, ISSUE_BOTS):
        return True
    return EnabledBots(invocation.context.settings).has_required_label(item.labels)


async def _is_backlog_pull(invocation: Invocation, item: Issue) -> bool:
    """An older pull request becomes a case when it changes, not when a bot only reads it."""
    if invocation.request.event_type.partition(".")[0] in INTERNAL_EVENTS:
        return await _was_opened_in_backlog(invocation, item, CASE_BOTS)
    return await invocation.backlog.is_backlog_event(CASE_BOTS)


async def _was_opened_in_backlog(invocation: Invocation, item: Issue, bots: Sequence[str]) -> bool:
    return item.created_at is not None and await invocation.backlog.is_backlog_subject(
        bots, item.number, item.created_at
    )


def _contains_command(item: Issue, app_slug: str) -> bool:
    mentions = iter_mentions(ParsedMarkdown(item.body), app_slug)
    return any(mention.is_direct for mention in mentions)


async def _create_case(invocation: Invocation, item: Issue) -> Case:
    author = item.user.to_actor()
    return Case(
        number=item.number,
        kind=invocation.subject.kind,
        author=author.login,
        is_own=author.login == invocation.context.github.app.login,
        by_writer=not author.is_bot and await invocation.context.github.can_write(author.login),
    )


async def _determine_state(
    invocation: Invocation, loader: CaseFactsLoader, facts: CaseFacts
) -> CaseState:
    """Return the case's state. An issue that is ready to implement may be queued behind others."""
    state = determine_case_state(facts)
    number = loader.item.number
    records = invocation.context.records
    if (state.stage, state.action) != (CaseStage.IMPLEMENT, CaseAction.START):
        queue = await records.get(ImplementationQueue) or ImplementationQueue()
        is_being_implemented = (
            state.stage == CaseStage.IMPLEMENT and facts.active_bot == "implement"
        )
        if number in queue.active | queue.waiting and not is_being_implemented:
            await records.update(ImplementationQueue, "", lambda queue: queue.without_issue(number))
        return state
    # It is queued before the check, so that a repair which ends concurrently finds it.
    queue = await records.update(
        ImplementationQueue, "", lambda queue: queue.with_waiting([number])
    )
    repairs = [
        case
        for case in await invocation.context.cases.list_in_stages(CaseStage.REPAIR)
        if case.active_bot == "implement"
    ]
    if not repairs:
        limit = loader.enabled_bots.get_setting("implement", "limit", 1)
        queue = await records.update(
            ImplementationQueue, "", lambda queue: queue.with_started(number, limit)
        )
    if number in queue.active:
        return state
    reason = QUEUED_BEHIND_REPAIRS_REASON if repairs else QUEUED_BEHIND_ISSUES_REASON
    return determine_case_state(replace(facts, queued_reason=reason))


def _apply_state(loader: CaseFactsLoader, state: CaseState) -> Case:
    previous_case = loader.previous_case
    is_pipeline_visible = loader.enabled_bots.is_case_visible(previous_case.kind)
    if not needs_person(state, is_pipeline_visible=is_pipeline_visible):
        alert_key = ""
    elif previous_case.stage == state.stage and previous_case.alert_key:
        # An alert lasts while the case stays in its stage, even if the reason changes.
        alert_key = previous_case.alert_key
    else:
        alert_key = f"case {previous_case.number}/move {previous_case.transition_count + 1}"
    case = loader.case.replace(
        stage=state.stage,
        owner=state.owner,
        reason=state.reason,
        alert_key=alert_key,
        failed_job=state.failed_job,
        abandoned=loader.case.abandoned or state.action == CaseAction.ABANDON,
        settings_digest=loader.enabled_bots.settings_digest,
    )
    if _has_transitioned(previous_case, case):
        return case.replace(transition_count=case.transition_count + 1)
    return case


def _has_transitioned(previous_case: Case, case: Case) -> bool:
    return (
        previous_case.stage != case.stage
        or previous_case.owner != case.owner
        or previous_case.reason != case.reason
    )


def _iter_timeline_events(previous_case: Case | None, case: Case) -> Iterator[TimelineEvent]:
    if previous_case is None:
        yield TimelineEvent(who=case.author, what="opened", why=case.title)
    if (
        case.decision
        and case.decision.decided_by
        and case.decision != (previous_case and previous_case.decision)
    ):
        yield TimelineEvent(
            who=case.decision.decided_by,
            what="admit" if case.is_admitted else "decline",
            why=case.decision.reason,
        )
    if previous_case is None or _has_transitioned(previous_case, case):
        yield TimelineEvent(who=case.owner or "cases", what=case.stage.value, why=case.reason)


async def _update_outdated_cases(invocation: Invocation) -> None:
    """Request an update of each case that new settings or a release may have changed."""
    enabled_bots = EnabledBots(invocation.context.settings)
    watch = await invocation.context.records.get(IssueBacklogCutoff) or IssueBacklogCutoff()
    if enabled_bots.has_issue_bot != (watch.since is not None):
        await invocation.context.records.put(
            IssueBacklogCutoff(since=now() if enabled_bots.has_issue_bot else None)
        )
    outdated_cases = [
        case
        for case in await invocation.context.cases.list_in_stages(*OPEN_STAGES)
        if case.settings_digest != enabled_bots.settings_digest
        or (case.stage == CaseStage.RELEASE and await is_released(invocation, case))
    ]
    ready_numbers = [case.number for case in outdated_cases if case.stage == CaseStage.IMPLEMENT]
    if ready_numbers and enabled_bots.is_enabled("implement"):
        # All are queued together, so that the oldest starts first.
        await invocation.context.records.update(
            ImplementationQueue, "", lambda queue: queue.with_waiting(ready_numbers)
        )
    for case in outdated_cases:
        subject = Subject(kind=case.kind, number=case.number)
        await invocation.context.enqueue_command(
            f"{invocation.context.writer.scope}/case {case.number}",
            ADVANCE_CASE_COMMAND,
            subject,
            user_initiated=False,
        )
