"""The bug scan. It files a bug only after running the test that reproduces it."""

import posixpath
from collections.abc import Sequence

from pydantic import Field

from app.core.model import Strict
from app.core.outcome import Outcome
from app.domain.severity import SECURITY_TERMS_PATTERN, Severity
from app.domain.test_results import ReproductionResult
from app.jobs.delivery.github_job import GitHubJob
from app.text.formatting import format_code_list
from app.text.markdown import format_code, format_code_block, format_details
from app.text.output_excerpts import extract_failures
from app.verification.proof import reproduce_finding
from app.workspace.path_patterns import is_test_configuration, is_test_side
from bots.scan.candidates import (
    CandidateDisposition,
    IssueCandidate,
    IssueProposal,
    NonEmptyText,
    RepositoryPath,
    ScanAnswer,
    ScanDefinition,
)
from bots.scan.report import add_issue_text
from bots.scan.run import run_scan

MAX_TEST_CHARACTERS = 12_000
MAX_PATCH_CHARACTERS = 6_000
MAX_OUTPUT_CHARACTERS = 1_500


class NewTestFile(Strict):
    path: RepositoryPath
    content: str


class TextReplacement(Strict):
    path: RepositoryPath
    old: str = Field(description="Text that the file holds exactly once.")
    new: str


class BugProposal(IssueProposal):
    severity: Severity
    expected: NonEmptyText = Field(
        description="The input, what should happen, and what promises that."
    )
    actual: NonEmptyText = Field(description="What happens instead.")
    root_cause: NonEmptyText = Field(description="The mistake in the code, in a sentence or two.")
    reproduction: list[NewTestFile] = Field(
        min_length=1, description="A new test file that fails because of it."
    )
    patch: list[TextReplacement] = Field(
        default_factory=list, description="The smallest fix. Empty if none is small."
    )


async def scan_bugs(job: GitHubJob) -> Outcome:
    kind = ScanDefinition(
        name="bugs",
        bot="bugs",
        label="bug",
        answer_type=ScanAnswer[BugProposal],
        build_candidate=_build_candidate,
        needs_tests=True,
    )
    return await run_scan(job, kind)


async def _build_candidate(
    job: GitHubJob, bug: BugProposal, candidate: IssueCandidate
) -> IssueCandidate:
    sections = {
        "Expected": bug.expected,
        "Actual": bug.actual,
        "Cause": bug.root_cause,
        "Severity": bug.severity,
    }
    tests = {file.path: file.content for file in bug.reproduction}
    is_sensitive = bug.security or any(
        map(SECURITY_TERMS_PATTERN.search, [bug.title, *sections.values(), *tests.values()])
    )
    candidate = add_issue_text(job, candidate, sections).replace(sensitive=is_sensitive)
    if not candidate.is_pending:
        return candidate
    if existing_paths := set(await job.git.list_files(job.start.commit)).intersection(tests):
        return candidate.with_disposition(
            CandidateDisposition.UNFOUNDED,
            f"Its reproduction would overwrite {format_code(min(existing_paths))}.",
        )
    if sum(map(len, tests.values())) > MAX_TEST_CHARACTERS:
        return candidate.with_disposition(
            CandidateDisposition.UNFOUNDED, "Its reproduction is too long for an issue."
        )

    fixed_commit = await _commit_patch(job, bug.patch)
    result = await reproduce_finding(
        await job.get_workspace(),
        faulty_commit=job.start.commit,
        good_commits=[fixed_commit] if fixed_commit else [],
        test_files=tests,
    )
    if not result.tests or (fixed_commit and not result.reproduced):
        return candidate.with_disposition(
            CandidateDisposition.UNFOUNDED, f"Not reproduced. {result.reason}"
        )
    patch = (await job.git.diff(job.start.commit, fixed_commit)).text if fixed_commit else ""
    return candidate.replace(body=f"{candidate.body}\n\n{_format_evidence(tests, result, patch)}")


async def _commit_patch(job: GitHubJob, patch: Sequence[TextReplacement]) -> str | None:
    """Return a commit with `patch`, or None if it is empty, does not apply or changes tests."""
    existing_paths = set(await job.git.list_files(job.start.commit))
    contents: dict[str, bytes] = {}
    for replacement in patch:
        if (
            replacement.path not in existing_paths
            or is_test_side(replacement.path)
            or is_test_configuration(replacement.path)
        ):
            return None
        content = (
            contents.get(replacement.path)
            or await job.git.read_file(job.start.commit, replacement.path)
            or b""
        )
        old = replacement.old.encode(errors="replace")
        new = replacement.new.encode(errors="replace")
        if content.count(old) != 1:
            return None
        contents[replacement.path] = content.replace(old, new)
    return await job.git.commit_files(job.start.commit, contents) if contents else None


def _format_evidence(tests: dict[str, str], result: ReproductionResult, patch: str) -> str:
    assert result.failing, "result.failing is set for a reproduced bug"
    parts = [
        f"{format_code(path)}\n\n{format_code_block(text, posixpath.splitext(path)[1][1:])}"
        for path, text in tests.items()
    ]
    output = extract_failures(result.failing.output, MAX_OUTPUT_CHARACTERS)
    parts += [
        f"{format_code_list(result.tests)} failed in both of two runs:",
        format_code_block(
            f"$ {result.failing.command}\n{output}",
            "console",
        ),
    ]
    if not patch:
        return format_details("Reproduction: a test that fails", "\n\n".join(parts))
    parts += [
        "It passed twice with this patch. The other tests were not run on it.",
        format_code_block(patch[:MAX_PATCH_CHARACTERS], "diff"),
    ]
    return format_details(
        "Reproduction: a test that fails, and a patch with which it passes", "\n\n".join(parts)
    )
