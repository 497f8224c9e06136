"""Compares Janitor with PR-Agent and Probot. Arguments: part names and a number of rounds."""

import tempfile
from pathlib import Path

from benchmarks.peers import deliveries, jobs, reviews, scale
from benchmarks.peers.table import ComparisonTable

PARTS = {
    "reviews": reviews.measure,
    "deliveries": deliveries.measure,
    "answers": jobs.measure_answers,
    "jobs": jobs.measure_burst,
    "scale": scale.measure,
}
ROUNDS = 5


async def run(report):
    names = [word for word in report.arguments if not word.isdecimal()] or PARTS
    rounds = next((int(word) for word in report.arguments if word.isdecimal()), ROUNDS)
    if not (rounds and PARTS.keys() >= set(names)):
        raise SystemExit(f"Give any of {', '.join(PARTS)}, and a number of rounds from 1.")
    table = ComparisonTable(report)
    try:
        for name in names:
            with tempfile.TemporaryDirectory() as directory:
                await PARTS[name](table, Path(directory), rounds)
    finally:
        print(f"\n{table}\n", flush=True)
