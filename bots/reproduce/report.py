"""Formats the one comment that answers `reproduce`."""

from app.core.outcome import Outcome, Verdict
from app.domain.bisection import Bisection
from app.jobs.job import Job
from app.text.formatting import format_code_list
from app.text.markdown import format_code, format_code_block, format_details, join_paragraphs
from app.verification.bisection.report_format import format_bisection, format_bisection_cost
from bots.description import format_agent_quote, format_patch
from bots.reproduce.answers import ReproductionAnswer
from bots.reproduce.evaluation import LastRelease, ReproductionEvidence

MAX_MISSING_BYTES = 800
MAX_TEST_CHARACTERS = 20_000
MAX_NAMED_TESTS = 3
PRIVATE_OUTCOME = Outcome(
    verdict=Verdict.ATTENTION, headline="The result was sent to the operator, and is not posted."
)


def create_outcome(
    job: Job, evidence: ReproductionEvidence, answer: ReproductionAnswer, release: LastRelease
) -> Outcome:
    bisection = evidence.bisection
    test_patch = (
        format_patch("The test", evidence.test.patch, MAX_TEST_CHARACTERS) if evidence.test else ""
    )
    details = join_paragraphs(test_patch, _format_failure(bisection))
    if evidence.verdict not in ("reproduced", "already_fixed"):
        missing = format_agent_quote(job, answer.missing, MAX_MISSING_BYTES)
        facts = [evidence.reason or _describe_runs(job, evidence, release)]
        if answer.missing.strip():
            facts.append(missing)
        return Outcome(
            verdict=Verdict.ATTENTION,
            headline="Not reproduced.",
            next_step="Add the exact input, the expected and actual result and the version to the "
            "issue's description, then comment `/janitor reproduce` again.",
            checks=tuple(filter(None, facts)),
            details=details,
        )

    assert bisection
    facts = [_describe_runs(job, evidence, release)]
    if bisection.searched:
        facts.append(format_bisection_cost(bisection))
        finding = format_bisection(bisection)
    else:
        finding = ""
        facts.append(_describe_missing_commit(evidence, bisection))
    is_fixed = evidence.verdict == "already_fixed"
    return Outcome(
        verdict=Verdict.DONE,
        headline=f"{'Already fixed' if is_fixed else 'Reproduced'}. {finding}".strip(),
        next_step="" if is_fixed else "`/janitor implement` starts from this test.",
        checks=tuple(facts),
        details=details,
    )


def format_private_report(job: Job, outcome: Outcome) -> str:
    return join_paragraphs(
        f"# A possible vulnerability in {job.request.repository.full_name}#{job.request.number}",
        "The repository is public, so nothing of this has been posted.",
        outcome.headline,
        "\n".join(f"- {fact}" for fact in outcome.checks),
        outcome.details,
    )


def _describe_runs(job: Job, evidence: ReproductionEvidence, release: LastRelease) -> str:
    """Return a sentence with the test's result on the branch and on the last release."""
    bisection = evidence.bisection
    if bisection is None or evidence.test is None:
        return ""
    verbs = {"passed": "passes", "failed": "fails", "unknown": "gives no result"}
    subject = format_code_list(evidence.test.tests, MAX_NAMED_TESTS) or "The test"
    branch = f"{format_code(job.start.branch)} ({job.start.commit[:10]})"
    sentence = f"{subject} {verbs[bisection.head.state]} on {branch}"
    if base := bisection.base:
        cause = f": {base.cause}" if base.cause else ""
        return f"{sentence}, and {verbs[base.state]} on {format_code(release.tag)}{cause}."
    return f"{sentence}. There is no release to compare with."


def _describe_missing_commit(evidence: ReproductionEvidence, bisection: Bisection) -> str:
    if evidence.verdict == "already_fixed":
        return f"The fixing commit was not found. {bisection.reason}"
    description = f"No breaking commit was found. {bisection.reason}"
    if any(result.state == "passed" for result in bisection.results):
        return description
    return f"{description} It passes with a trial fix, which was discarded."


def _format_failure(bisection: Bisection | None) -> str:
    if not (bisection and bisection.failure_output.strip()):
        return ""
    return format_details("Its failure", format_code_block(bisection.failure_output))
