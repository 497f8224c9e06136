"""A model of a repository, in which the product's pure rules make every decision.

Each public method is a possible next event. The model keeps its own ground truth, and checks each
merge and release against it. A case changes only in `advance_case`, and jobs, checks and merges
complete late.
"""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from app.core.outcome import Outcome, Verdict
from app.core.requests import Subject
from app.domain import cases
from app.domain.cases import AdmissionDecision, Case, CaseStage
from app.domain.ci.status import CiCheck
from app.domain.records.pulls.review import (
    CompletedReview,
    PullRevision,
    ReviewFinding,
    ReviewRecord,
    ReviewWaiver,
)
from app.domain.records.release import ReleaseInspection
from app.domain.severity import Severity
from app.domain.states.attempts import MAX_ATTEMPTS, AttemptCounter
from app.domain.states.case_rules import CaseAction, CaseFacts, determine_case_state
from app.release.commits import LoggedCommit
from app.release.history import BranchTags, select_releases
from app.release.plan import UnreleasedHistory, plan_release
from bots.merge import rules as gate
from bots.merge.snapshot import MergeSnapshot
from bots.release import rules as releasing
from bots.shared.release_settings import ReleaseSettings

BOTS = ("triage", "judge", "implement", "review", "merge", "release")
DEFECT = ReviewFinding(
    id="F1", severity=Severity.P1, title="", body="", path="a", line=1, end_line=1, commit=""
)
START = datetime(2030, 1, 1, tzinfo=UTC)


@dataclass
class ModelItem:
    number: int
    kind: str
    author: str
    case: Case | None = None
    head: str = ""
    body: str = "As filed."
    state: str = "open"
    draft: bool = False
    issue: ModelItem | None = None
    writer_decision: AdmissionDecision | None = None
    snoozed: datetime | None = None
    ever_admitted: bool = False  # by a writer
    opinions: dict = field(default_factory=dict)
    attempts: dict = field(default_factory=lambda: defaultdict(AttemptCounter))
    job: tuple | None = None
    reviews: ReviewRecord = field(default_factory=ReviewRecord)
    passed: set = field(default_factory=set)  # the truth that `reviews` is meant to keep
    approved: set = field(default_factory=set)
    merge_command_head: str = ""  # the head that a writer said to merge
    blockers: tuple = ()
    commit: str = ""

    @property
    def text(self):
        return Subject(
            kind=self.kind,
            number=self.number,
            body=self.body,
            head_sha=self.head or None,
            base="main",
        )


class RepositoryModel:
    def __init__(self, random):
        self.random = random
        self.event_counts = Counter()
        self.disabled_bots = {bot: f"{bot} is off." for bot in BOTS if random.random() < 0.12}
        self.items = []
        self.checks = defaultdict(dict)
        self.starts = Counter()
        self.main = []
        self.tags = {}
        self.releases = {}
        self.shipped = []
        self.planned = None
        self._ids = itertools.count(1)

    def run_step(self):
        steps = {
            self.advance_case: 10,
            self.finish_job: 8,
            self.report_check: 8,
            self.evaluate_merge: 6,
            self.advance_release: 5,
        }
        steps |= {
            self.open_item: 1,
            self.change_item: 2,
            self.decide_case: 1,
            self.approve_revision: 2,
        }
        event = (
            self.random.choices(list(steps), list(steps.values()))[0]
            if self.items
            else self.open_item
        )
        live = [
            item for item in self.items if not (item.case and item.case.stage == CaseStage.DONE)
        ] or self.items
        event(self.random.choice(live[-4:]) if live else None)

    # People and CI

    def open_item(self, _):
        self._add_item(
            self.random.choice(["issue", "pull"]), self.random.choice(["writer", "outsider"])
        )

    def change_item(self, item):
        if item.state == "merged":
            return
        match self.random.choice(["push", "push", "edit", "draft", "close"]):
            case "push" if item.kind == "pull":
                item.head = self._create_sha()
            case "edit":
                item.body = f"Edit {next(self._ids)}."
            case "draft":
                item.draft = item.kind == "pull" and not item.draft
            case "close":
                item.state = "closed" if item.state == "open" else "open"

    def decide_case(self, item):
        action = self.random.choice(["admit", "admit", "decline", "snooze"])
        item.snoozed = self._get_next_time() if action == "snooze" else None
        if action != "snooze":
            item.writer_decision = self._create_decision(item.text, action == "admit", "writer")
            item.ever_admitted |= action == "admit"
        self.advance_case(item)

    def approve_revision(self, item):
        if item.kind != "pull":
            return
        action = self.random.choice(["approve", "approve", "waive", "merge"])
        revision = PullRevision.from_subject(item.text)
        if action == "waive":
            item.reviews = item.reviews.replace(
                waiver=ReviewWaiver(revision=revision, by="writer", reason="So.")
            )
            item.passed.add((item.head, item.body))
        else:
            item.approved.add(item.head)
            item.merge_command_head = item.head if action == "merge" else item.merge_command_head

    def report_check(self, item):
        shas = [item.head] * 3 + [commit.sha for commit in self.main[-2:]] + list(self.checks)[-2:]
        conclusion = self.random.choices(["success", "failure", "skipped", None], [12, 1, 1, 1])[0]
        self.checks[self.random.choice(shas)][self.random.choice(["test", "lint"])] = conclusion

    # Janitor

    def advance_case(self, item):
        own = item.author == "janitor"
        case = item.case or Case(
            number=item.number, kind=item.kind, is_own=own, by_writer=item.author == "writer"
        )
        current = {
            bot: opinion for bot, opinion in item.opinions.items() if opinion.subject == item.text
        }
        decision = cases.select_effective_decision(
            case.decision, current.get("judge"), item.writer_decision
        )
        triaged = "triage" in current
        if (
            not decision
            and item.kind == "pull"
            and "judge" in self.disabled_bots
            and (triaged or "triage" in self.disabled_bots)
        ):
            decision = self._create_decision(item.text, True, "")
        for bot in ("triage", "judge", "implement", "review"):
            item.attempts[bot] = item.attempts[bot].with_revision(
                self._get_revision(item, bot, decision)
            )
        pulls = [other for other in self.items if other.issue is item and other.state != "closed"]
        facts = CaseFacts(
            kind=item.kind,
            state=item.state,
            is_own=own,
            disabled_bots=self.disabled_bots,
            active_bot=item.job[0] if item.job else "",
            attempts=item.attempts,
            snoozed_until=item.snoozed,
            intake_rejection="It is a draft." if item.draft else "",
            triaged=triaged,
            decision=decision,
            pull=pulls[-1].case if pulls else None,
            no_pull_reason="It was not merged." if item.attempts["implement"].completed else "",
            review=self._get_review_result(item),
            blockers=" ".join(map(str, item.blockers)),
            blocked_on_person=any(blocker.needs_person for blocker in item.blockers),
            is_released=item.commit in self.shipped,
        )
        case_state = determine_case_state(facts)
        where = {"stage": case_state.stage, "owner": case_state.owner, "reason": case_state.reason}
        case = case.model_copy(
            update={"decision": decision, "snoozed_until": item.snoozed, **where}
        )
        needed = cases.needs_writer_approval(case, item.issue and item.issue.case)
        item.case = case.model_copy(update={"needs_writer_approval": needed})

        assert case_state.reason.strip(), "a case has no reason"
        assert case_state.stage.is_finished or case_state.owner in ("people", *BOTS), (
            "a case has no owner"
        )
        if item.writer_decision and not item.writer_decision.admitted and item.state != "merged":
            assert (case_state.stage, case_state.action) == (CaseStage.DECLINED, None), (
                "a case got past a decline"
            )
        if case_state.action == CaseAction.START and not item.job:
            assert case_state.owner not in self.disabled_bots, "a bot that is off was started"
            revision = self._get_revision(item, case_state.owner, decision)
            item.job = (case_state.owner, item.text, revision)
            assert self.starts[item.number, case_state.owner, revision] < MAX_ATTEMPTS, (
                "a step got a third attempt"
            )

    def finish_job(self, item):
        if item.job is None:
            return
        (bot, text, revision) = item.job
        item.job = None
        finished = self.random.random() < 0.8
        is_positive = self.random.random() < 0.85
        outcome = Outcome(
            verdict=Verdict.DONE if finished else Verdict.FAILED, headline="It ended."
        )
        stale = revision != item.attempts[bot].revision
        self.starts[item.number, bot, revision] += not stale
        item.attempts[bot] = item.attempts[bot].with_outcome(next(self._ids), outcome, stale=stale)
        if finished and bot == "implement":
            self._add_item("pull", "janitor").issue = item
        elif finished and bot == "review":
            reading = CompletedReview(
                revision=PullRevision.from_subject(text),
                merge_base="",
                files={},
                skipped_files={},
                rounds=1,
                examined_head="",
            )
            item.reviews = item.reviews.replace(
                last_review=reading, findings=() if is_positive else (DEFECT,)
            )
            item.passed |= {(text.head_sha, text.body)} if is_positive else set()
        elif finished:
            item.opinions[bot] = self._create_decision(text, is_positive, bot)

    def evaluate_merge(self, item):
        automatic = item.merge_command_head != item.head
        if (
            item.kind != "pull"
            or item.state != "open"
            or (automatic and "merge" in self.disabled_bots)
        ):
            return
        snapshot = MergeSnapshot(
            head=item.head,
            is_automatic=automatic,
            is_bot_authored=item.author == "janitor",
            is_from_outsider=item.author == "outsider",
            is_approved_by_writer=item.head in item.approved,
            draft=item.draft,
            review=self._get_review_result(item),
            active_commands=(item.job[0],) if item.job else (),
            case=item.case,
            is_case_expected=not {"triage", "judge"} <= self.disabled_bots.keys(),
            checks=self._list_checks(item.head),
        )
        item.blockers = tuple(gate.find_blockers(snapshot))
        if item.blockers:
            return
        results = self.checks[item.head].values()
        assert (item.head, item.body) in item.passed, "merged without a certificate or waiver"
        assert set(results) <= {"success", "skipped"}, "merged without green checks"
        assert not automatic or "success" in results, "merged without green checks"
        source = item.issue or item
        if source.author == "outsider" and not (item.issue and source.ever_admitted):
            assert item.head in item.approved, "merged an outsider's work without approval"
            self.event_counts["merges of an outsider's " + source.kind] += 1
        assert not (item.writer_decision and not item.writer_decision.admitted), (
            "merged what was declined"
        )
        item.state = "merged"
        item.commit = self._create_sha()
        parents = tuple(commit.sha for commit in self.main[-1:])
        self.main.append(LoggedCommit(item.commit, parents, 0, f"fix: case {item.number}"))
        self.event_counts["merges"] += 1

    def advance_release(self, _):
        """Perform one release action. Only the plan persists between calls, as after a crash."""
        if "release" in self.disabled_bots:
            return
        if self.planned is None:
            previous = next(reversed(select_releases(BranchTags(self.tags))), None)
            shas = [commit.sha for commit in self.main]
            commits = (
                self.main[shas.index(self.tags[previous.name]) + 1 :] if previous else self.main
            )
            planned = plan_release(
                UnreleasedHistory(previous, commits[::-1], list(self.tags)), START.date()
            )
            self.planned = planned.tag and (planned.tag, [commit.sha for commit in commits])
            return
        tag, shas = self.planned
        facts = releasing.ReleaseSnapshot(
            tag=tag,
            commit=shas[-1],
            tagged_commit=self.tags.get(tag),
            branch_state="same" if shas[-1] == self.main[-1].sha else "ahead",
            checks=self._list_checks(shas[-1]),
            release_state=self.releases.get(tag),
            has_verify_delay_elapsed=self.random.random() < 0.5,
            inspection=ReleaseInspection(tag=tag, commit=shas[-1]),
        )
        match releasing.decide_next_action(facts, ReleaseSettings()).kind:
            case "tag":
                assert tag not in self.tags, "released twice"
                assert set(self.checks[shas[-1]].values()) - {"skipped"} == {"success"}, (
                    "tagged what is not green"
                )
                self.tags[tag] = shas[-1]
            case "draft":
                assert tag not in self.releases, "released twice"
                self.releases[tag] = "draft"
            case "publish":
                assert self.releases[tag] == "draft", "released twice"
                self.releases[tag] = "published"
            case "ship":
                assert not set(shas) & set(self.shipped), "released twice"
                self.shipped += shas
                self.planned = None
                self.event_counts["releases"] += 1
            case "replan" | "abandon":
                self.planned = None

    def _add_item(self, kind, author):
        self.items.append(
            ModelItem(
                len(self.items) + 1, kind, author, head=self._create_sha() if kind == "pull" else ""
            )
        )
        return self.items[-1]

    def _get_review_result(self, item):
        return item.reviews.get_result(PullRevision.from_subject(item.text), Severity.P2)

    def _get_revision(self, item, bot, decision):
        text = decision.subject if decision and bot == "implement" else item.text
        return f"{text.head_sha} {text.body} {decision and decision.at}"

    def _list_checks(self, sha):
        return [
            CiCheck(name=name, conclusion=conclusion)
            for name, conclusion in self.checks[sha].items()
        ]

    def _create_decision(self, text, admitted, by):
        return AdmissionDecision(
            admitted=admitted,
            decided_by=by,
            by_person=by == "writer",
            reason="So.",
            subject=text,
            at=self._get_next_time(),
        )

    def _get_next_time(self):
        return START + timedelta(seconds=next(self._ids))

    def _create_sha(self):
        return f"{next(self._ids):040x}"
