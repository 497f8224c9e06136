"""Scripted answers for triage and the judge, and helpers that read a case from the database."""

import json
from types import SimpleNamespace

TRIAGE_HEADING = "# Triage"
CITE_HEADING = "# Cite what exists"
JUDGE_HEADING = "# Rule on the case"
DIGEST_HEADING = "# Write the digest"


def build_assessment(
    verdict,
    summary="It is worth its cost.",
    *,
    paths=("README.md",),
    category="bug",
    **extra_fields,
):
    reasons = [{"text": "The code bears it out.", "paths": list(paths)}] if paths else []
    return {
        "verdict": verdict,
        "category": category,
        "summary": summary,
        "reasons": reasons,
        **extra_fields,
    }


ADMIT_ANSWER = build_assessment("admit")
DECLINE_ANSWER = build_assessment("decline", "Nobody would use it.", category="feature")
JUDGE_ADMIT_ANSWER = build_assessment("admit", "It is real, in scope and testable.", paths=())


def load_case(scenario, item):
    rows = scenario.query(
        'SELECT value FROM "case" '
        f"WHERE repository_id = {scenario.repo.id} AND number = {item.number}"
    )
    return SimpleNamespace(**json.loads(rows[0][0])) if rows else None


def get_stage_and_owner(scenario, item):
    case = load_case(scenario, item)
    return case and (case.stage, case.owner)


def list_timeline_events(scenario, item):
    where = f"repository_id = {scenario.repo.id} AND number = {item.number} AND cause IS NULL"
    return scenario.query(f"SELECT who, what FROM event WHERE {where} ORDER BY id")
