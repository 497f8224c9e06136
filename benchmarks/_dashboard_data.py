"""A year in a large installation's database: 200 repositories, 20,000 cases and 500,000 events."""

import random
from contextlib import closing
from pathlib import Path

from sqlalchemy import insert, text

import app
from app.core.clock import now
from app.core.requests import Subject
from app.domain.cases import CaseStage
from app.domain.records.issue_report import IssueReport
from app.domain.records.learned_rules import MAX_RULE_COUNT, LearnedRule, LearnedRules
from app.domain.records.repository_state import RepositoryState, SubjectSnapshot
from app.domain.records.survey import RepositorySurvey, SurveyedCommand, SurveyedProject
from app.store.database import Database
from app.store.tables.deferred import AlertRow
from app.store.tables.transcripts import PatchRow, TranscriptRow
from tests.support.dashboard import history

REPOSITORIES = 200
CASES = 20_000
EVENTS = 500_000
OPEN_CASE_COUNT = 2000
ALERT_COUNT = 200
TRANSCRIPT_LINES = 40
FIRST_ID = (
    1_000_000  # repositories' and jobs' ids start here, clear of the simulator's and the inbox's
)
OWNERS = {
    CaseStage.TRIAGE: "triage",
    CaseStage.DECISION: "judge",
    CaseStage.IMPLEMENT: "implement",
    CaseStage.REVIEW: "review",
    CaseStage.REPAIR: "implement",
    CaseStage.MERGE: "merge",
    CaseStage.RELEASE: "release",
}
FINAL_STAGES = [CaseStage.DONE] * 7 + [CaseStage.DECLINED] * 2 + [CaseStage.CLOSED]
TITLE_PARTS = (
    ("Fix", "Speed up", "Explain", "Stop retrying", "Validate", "Simplify"),
    (
        "the cart's total",
        "CSV import",
        "the login form",
        "order history",
        "search results",
        "invoice rounding",
    ),
    (
        "when the list is empty",
        "for large accounts",
        "after a timeout",
        "on small screens",
        "across time zones",
    ),
)
# Values for path parameters: the newest case, which is open and has a transcript.
SAMPLE = {
    "owner": "big",
    "name": "project-199",
    "number": CASES // REPOSITORIES,
    "job": FIRST_ID + CASES - 1,
}
SAMPLE_REPORT = "0" * 16
LARGE_DIFF_JOB = SAMPLE["job"] - 1
LARGE_DIFF_FILES = 10
LARGE_DIFF_LINES = 5000

INSERT_EVENTS = text(
    """
    WITH RECURSIVE counter(n) AS (
        SELECT 0 UNION ALL SELECT n + 1 FROM counter WHERE n + 1 < :events
    )
    INSERT INTO event (at, repository_id, number, who, what, why, cause)
    SELECT datetime('now', -(365.0 * (:events - n) / :events) || ' days') || '.000000',
           :first + n / :each % :repositories, 1 + n / :each / :repositories,
           'review', 'review', 'It is being reviewed. The last round left `F2` open.',
           'past ' || (:first + n / :each)
    FROM counter
    """
)


async def fill_database(state):
    tables = {}
    for row in _generate_rows(random.Random(1)):
        tables.setdefault(type(row), []).append(dict(row))
    sizes = {
        "events": EVENTS,
        "each": EVENTS // CASES,
        "first": FIRST_ID,
        "repositories": REPOSITORIES,
    }

    def store(db):
        for table, rows in tables.items():
            db.connection().execute(insert(table), rows)
        db.connection().execute(INSERT_EVENTS, sizes)

    state.mkdir()
    with closing(Database.from_url_or_default(None, state)) as database:
        database.schema.migrate()
        await database.run(store)


def _generate_rows(rng):
    for index in range(REPOSITORIES):
        repository = history.make_repository(FIRST_ID + index, "big", f"project-{index}")
        url = f"https://github.test/{repository.full_name}"
        repository_state = RepositoryState(
            repository=repository, installation_id=1, url=url, automatic=tuple(set(OWNERS.values()))
        )
        yield history.make_record_row(repository.id, repository_state)
        for days_ago in range(1, 365, 15):
            yield history.make_digest_row(
                repository.id,
                {_generate_title(rng): [n] for n in (1, 2, 3)},
                days_ago=days_ago + index / 14,
            )
    yield history.make_record_row(
        FIRST_ID, IssueReport(title=_generate_title(rng), number=1), SAMPLE_REPORT
    )
    yield _make_large_patch_row()
    yield from _generate_profile_rows(rng)
    for index in range(CASES):
        yield from _generate_case_rows(index, rng)


def _make_large_patch_row():
    """Return a diff of real Python: the first lines of this project's sources."""
    sources = sorted(Path(app.__file__).parent.rglob("*.py"))
    lines = [line for path in sources for line in path.read_text().splitlines()]
    line_count = LARGE_DIFF_LINES // LARGE_DIFF_FILES
    patch_lines = []
    for index in range(LARGE_DIFF_FILES):
        path = f"module_{index}.py"
        patch_lines += [f"diff --git a/{path} b/{path}", f"@@ -0,0 +1,{line_count} @@"]
        patch_lines += (f"+{line}" for line in lines[index * line_count :][:line_count])
    patch = "\n".join(patch_lines) + "\n"
    return PatchRow(job_id=LARGE_DIFF_JOB, added=LARGE_DIFF_LINES, removed=0, text=patch)


def _generate_profile_rows(rng):
    """Yield the sample repository's survey, and the maximum number of learned rules."""
    repository_id = FIRST_ID + REPOSITORIES - 1
    commands = [SurveyedCommand(setting="test", text="npm test", source="package.json")] * 4
    projects = [
        SurveyedProject(language="node", directory=f"packages/{index}", commands=commands)
        for index in range(20)
    ]
    survey = RepositorySurvey(commit=history.SHA, at=now(), projects=projects)
    yield history.make_record_row(repository_id, survey)
    rules = [
        LearnedRule(id=index, text=_generate_title(rng), author="maintainer", created_at=now())
        for index in range(MAX_RULE_COUNT)
    ]
    yield history.make_record_row(repository_id, LearnedRules(rules=rules))


def _generate_case_rows(index, rng):
    """Yield a case, its job and its session. Every second case is a reviewed pull request."""
    repository = FIRST_ID + index % REPOSITORIES
    number = 1 + index // REPOSITORIES
    job = FIRST_ID + index
    days_ago = 365 * (CASES - index) / CASES
    title = _generate_title(rng)
    is_open = index >= CASES - OPEN_CASE_COUNT
    kind = "pull" if index % 2 else "issue"
    stage = rng.choice(list(OWNERS) if is_open else FINAL_STAGES)
    case_fields = {
        "kind": kind,
        "owner": OWNERS.get(stage, ""),
        "reason": "It is being worked on." if is_open else "Merged.",
    }
    if is_open and index % (OPEN_CASE_COUNT // ALERT_COUNT) == 0:
        case_fields |= {
            "owner": "people",
            "need": f"case {number}/move 1",
            "reason": "A writer can say `/janitor admit`.",
        }
        names = {
            "repository_id": repository,
            "repository": f"big/project-{repository - FIRST_ID}",
            "number": number,
        }
        yield AlertRow(
            key=case_fields["need"],
            bot="cases",
            url="",
            reason=case_fields["reason"],
            call_at=None,
            **names,
        )
    yield history.make_case_row(repository, number, title, stage, days_ago=days_ago, **case_fields)
    review = history.make_job_row(repository, job, number, title, days_ago=days_ago)
    # A bulk insert derives no columns, and the service would requeue every unreported job at start.
    yield review.sqlmodel_update(
        {"command": review.request.command, "number": number, "reported": True}
    )
    spending = {"input": rng.randrange(10_000, 90_000), "output": rng.randrange(1000, 9000)}
    bot = rng.choice(("review", "review", "implement", "triage", "judge"))
    spending["model"] = rng.choice(("large-model", "small-model"))
    if bot == "implement":
        state = rng.choice(("merged", "merged", "merged", "closed", "reverted"))
        yield from history.make_opened_pull_rows(review, number + CASES, state)
    yield history.make_spending_row(
        repository, job, days_ago=days_ago, bot=bot, cost=spending["input"] / 4e5, **spending
    )
    if kind == "pull":
        states = rng.choices(("resolved", "dismissed", "open"), (7, 2, 1), k=rng.randrange(4))
        yield history.make_reviews_row(repository, number, *states, days_ago=days_ago)
    if is_open:
        yield history.make_record_row(
            repository,
            SubjectSnapshot(subject=Subject(kind=kind, number=number, title=title)),
            number,
        )
        lines = (
            1000
            if job == SAMPLE["job"]
            else TRANSCRIPT_LINES
            if index >= CASES - ALERT_COUNT
            else 1
        )
        transcript_fields = {
            "job_id": job,
            "at": now(),
            "stage": "Investigate",
            "kind": "command",
            "text": f"rg '{title}'",
        }
        yield from [TranscriptRow(**transcript_fields)] * lines


def _generate_title(rng):
    return " ".join(map(rng.choice, TITLE_PARTS))
