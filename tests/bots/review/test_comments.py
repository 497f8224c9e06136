"""For any diff and finding locations, GitHub accepts the review and no finding is omitted."""

import random
import re
from collections import Counter

import pytest

from app.domain.changes.diff import Diff
from app.domain.records.pulls.review import FindingProof, ReviewFinding
from app.domain.severity import Severity
from app.git.mirror import GitRemote, MirrorStore
from app.github.sanitize.sanitizer import TextSanitizer
from app.github.writes.posts import CreateReview
from bots.review.comments import build_review
from tests.support.github_client import start_simulator
from tests.support.packages import download_npm_release, download_sdist, read_project_files

SEED_COUNT = 200
FILE_NAMES = ["a.py", "café.py", "a b.py", "deep/er/x.js", 'quo"te.txt', "機能.md", "#1.c"]
EDGE_CASE_LINES = [
    "",
    "}",
    "++ b/x",
    "-- a/x",
    "@@ -1 +1 @@",
    "\\ No newline",
    "tab\there",
    "form\ffeed",
    "diff --git a b",
]
SANITIZER = TextSanitizer(list, [])


def generate_lines(generator, max_comments):
    return [
        generator.choice([*EDGE_CASE_LINES, *[f"v{generator.getrandbits(20)}"] * 12])
        for _ in range(generator.randint(0, max_comments))
    ]


def generate_change(generator, parent_directory):
    old = {}
    new = {f"{parent_directory}/added": "x\n"}
    for name in generator.sample(FILE_NAMES, generator.randint(1, 3)):
        path = f"{parent_directory}/{name}"
        lines = generate_lines(generator, 120)
        newline = generator.choice(["\n", "\n", "\r\n"])
        old[path] = newline.join(lines) + generator.choice([newline, newline, ""])
        for _ in range(generator.randint(0, 6)):
            at = generator.randint(0, len(lines))
            lines[at : at + generator.randint(0, 4)] = generate_lines(generator, 4)
        text = newline.join(lines) + generator.choice([newline, newline, ""])
        outcomes = [
            {path: None},
            {path: None, f"{path}.moved": text},
            {path: b"\0binary"},
            *[{path: text}] * 6,
        ]
        new |= generator.choice(outcomes)
    return old, new


def generate_findings(generator, diff, head, finding_count):
    for number in range(1, finding_count + 1):
        file = generator.choice(diff.files)
        path = generator.choice([file.old_path, "missing.py", *[file.path] * 8])
        near = generator.choice(file.hunks).new.start if file.hunks else 1
        line = max(
            1, generator.choice([near + generator.randint(-3, 9)] * 3 + [generator.randint(1, 400)])
        )
        end = line + generator.choice([0, 0, 0, 1, 3, 15, 80])
        location = {"path": path, "line": line, "end_line": end, "commit": head, "source": "x"}
        yield ReviewFinding(
            id=f"F{number}",
            severity=Severity.P1,
            title="T",
            body="B",
            suggestion=f"{line}-{end}",
            **location,
        )


async def review_all(github, changes, directory, findings_each):
    """Return the counts of inline findings and of findings in summaries."""
    pulls = [
        await github.maintainer.open_pull(f"change-{number}", files)
        for number, files in enumerate(changes)
    ]
    mirror = MirrorStore(directory).get_mirror("1")
    await mirror.fetch(
        GitRemote(str(github.repo.git.directory)),
        *(f"refs/pull/{pull.number}/head" for pull in pulls),
    )
    git = await mirror.open_or_create_job_repository(directory / "job")
    locations = Counter()
    for pull in pulls:
        generator = random.Random(pull.number)
        diff = await git.diff(pull.base_sha, pull.head_sha)
        findings = list(generate_findings(generator, diff, pull.head_sha, findings_each))
        review = build_review(
            pull.number, pull.head_sha, findings, diff, findings_each - 2, github.repo.html_url
        )
        review = CreateReview.model_validate(review, context=SANITIZER)
        comments = [comment.to_payload() for comment in review.comments]
        sent = {
            "commit_id": review.commit,
            "event": "COMMENT",
            "body": review.body,
            "comments": comments,
        }
        await github.request_json(f"POST pulls/{pull.number}/reviews", sent)

        [posted] = pull.reviews
        shown = [
            name
            for post in (posted, *posted.comments)
            for name in re.findall(r"\*\*(F\d+) · ", post.body)
        ]
        assert sorted(shown) == sorted(finding.id for finding in findings)
        assert "```suggestion" not in posted.body
        for comment in posted.comments:
            at = comment.thread.original
            if suggested := re.search(r"```suggestion\n(.*)\n", comment.body):
                assert suggested[1] == f"{at.start_line or at.line}-{at.line}"
        locations.update(lines=len(posted.comments), summary=len(findings) - len(posted.comments))
    return locations


async def test_build_review_random_diffs_posts_every_finding(tmp_path):
    changes = [generate_change(random.Random(seed), f"d{seed}") for seed in range(SEED_COUNT)]
    async with start_simulator() as github:
        github.github.behaviors.write_limits = ()  # This client has no outbox to pace its reviews.
        await github.maintainer.push(
            "main", {path: text for old, _ in changes for path, text in old.items()}
        )
        locations = await review_all(
            github, [new for _, new in changes], tmp_path, findings_each=10
        )
    assert min(locations["lines"], locations["summary"]) > SEED_COUNT * 2


@pytest.mark.parametrize(
    ("release", "name", "versions"),
    [
        (download_sdist, "toolz", ("1.0.0", "1.1.0", "1.2.0")),
        (download_npm_release, "minimist", ("1.2.5", "1.2.6", "1.2.8")),
    ],
)
async def test_build_review_real_release_diffs_posts_every_finding(
    tmp_path, release, name, versions
):
    old, *later = (read_project_files(release(name, version)) for version in versions)
    async with start_simulator() as github:
        await github.maintainer.push("main", old)
        locations = await review_all(
            github, [dict.fromkeys(old) | new for new in later] * 3, tmp_path, findings_each=50
        )
    assert min(locations["lines"], locations["summary"]) > 30


def test_finding_list_over_size_limit_drops_evidence_before_findings():
    proof = FindingProof(tests=("t",), command="pytest", failing="é" * 1500, passing="é" * 1500)
    common = {
        "title": "t" * 200,
        "body": "b" * 1500,
        "path": "a.py",
        "line": 1,
        "end_line": 1,
        "commit": "c",
    }
    findings = [
        ReviewFinding(id=f"F{n}", severity="P1", proof=proof, reproduction={"t": "t"}, **common)
        for n in range(150)
    ]
    review = CreateReview.model_validate(
        build_review(1, "c", findings, Diff(), 50, "url"), context=SANITIZER
    )
    assert len(re.findall(r"\*\*F\d+ · ", review.body)) == 150
