"""Measures the duplicate search: its speed, and its recall on a file of labelled reports."""

import random
import string
import time
from itertools import accumulate
from pathlib import Path

import msgspec

from app.issue_search.index import IssueText, SimilarityIndex

REPORTS = 25_000
QUERIES = 50
SHORTLIST = 30
FORMAT = (
    "one JSON object a line, with number, title, body and duplicate_of (a list of earlier numbers)"
)


class LabelledReport(msgspec.Struct):
    number: int
    title: str
    body: str | None = None
    duplicate_of: list[int] | None = None


async def run(report):
    if not report.arguments:
        measure_speed(report)
        print(f'  To measure recall: make bench ARGS="duplicates FILE", where FILE has {FORMAT}.')
        return
    labelled = read_labelled_reports(Path(report.arguments[0]))
    measure_speed(report)
    measure_recall(report, labelled)


def read_labelled_reports(path):
    try:
        labelled = msgspec.json.Decoder(LabelledReport).decode_lines(
            path.read_text(encoding="utf-8-sig")
        )
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        raise SystemExit(f"{path} cannot be read ({error}). Give a file with {FORMAT}.") from error
    if not any(row.duplicate_of for row in labelled):
        raise SystemExit(f"{path} marks no report as a duplicate. Give a file with {FORMAT}.")
    return labelled


def measure_speed(report):
    reports = generate_reports(REPORTS + QUERIES)
    started = time.perf_counter()
    index = SimilarityIndex(reports[:REPORTS])
    report.record_figure(
        f"indexing {REPORTS:,} synthetic reports", time.perf_counter() - started, "s"
    )
    seconds = []
    for query in reports[REPORTS:]:
        started = time.perf_counter()
        index.find_similar(query.title, query.body, SHORTLIST)
        seconds.append(time.perf_counter() - started)
    report.record_figure(
        f"ranking one report against them, slowest of {QUERIES}",
        max(seconds) * 1000,
        "ms",
        at_most=200,
    )


def measure_recall(report, labelled):
    index = SimilarityIndex(IssueText(row.number, row.title, row.body or "") for row in labelled)
    shortlists = [
        (
            set(row.duplicate_of),
            index.restrict_to_before(row.number).find_similar(row.title, row.body or "", SHORTLIST),
        )
        for row in labelled
        if row.duplicate_of
    ]

    def compute_recall(depth):
        return sum(
            not originals.isdisjoint(ranked[:depth]) for originals, ranked in shortlists
        ) / len(shortlists)

    report.record_figure(f"marked duplicates among {len(labelled):,} reports", len(shortlists))
    for depth in (1, 10):
        report.record_figure(
            f"recall at {depth}, against earlier reports only", compute_recall(depth)
        )
    report.record_figure(
        f"recall at {SHORTLIST}, against earlier reports only",
        compute_recall(SHORTLIST),
        at_least=0.87,
    )
    print(f"recall@{SHORTLIST} {compute_recall(SHORTLIST):.2f}", flush=True)


def generate_reports(count):
    """Reports of 20 to 300 words and identifiers, a few common and most rare, as in real text."""
    rng = random.Random(0)
    words = [
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(30_000)
    ]
    words += ["{}.{}_{}".format(*rng.choices(words[:3000], k=3)) for _ in range(70_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def generate_text(length):
        return " ".join(rng.choices(words, cum_weights=weights, k=length))

    return [
        IssueText(number, generate_text(8), generate_text(rng.randint(20, 300)))
        for number in range(1, count + 1)
    ]
