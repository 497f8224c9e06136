"""Finds the GitHub Actions workflows that could run a branch's code despite `[skip ci]`.

The marker stops only `push` and `pull_request` runs. Conditions are not evaluated, so a workflow
that may run counts as one that does.
"""

import re
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

WORKFLOW_PATH = re.compile(r"\.github/workflows/[^/]+\.ya?ml")

# For these events, a checkout without a `ref` gets the branch's code.
BRANCH_EVENTS = frozenset({"create", "pull_request_review", "pull_request_review_comment"})
# For these, it gets the default branch, so the workflow has to name the head.
DEFAULT_BRANCH_EVENTS = frozenset(
    {"pull_request_target", "issue_comment", "check_run", "check_suite", "status"}
)

_CHECKOUT = re.compile(r"checkout|\bgit\b.*\b(?:fetch|pull|clone)\b|(?:tar|zip)ball", re.IGNORECASE)
_HEAD_REFERENCE = re.compile(
    r"\bhead\W{1,3}(?:sha|ref)\b|head_?(?:sha|ref|branch|commit)|merge_commit_sha|event\.sha"
    r"|\bpull/|\bpr\s+checkout",
    re.IGNORECASE,
)
# The steps of a reusable workflow or a local action are in another file.
_EXTERNAL_STEPS = re.compile(r"uses\W+(?:\S*\.github/workflows/|\./)")


def find_unskippable_workflows(files: Mapping[str, str]) -> list[str]:
    """Return the paths of those workflows among `files`, which maps paths to their text."""
    documents = {path: _parse_document(text) for path, text in files.items()}
    events_by_path = {path: _get_events(document) for path, document in documents.items()}
    has_started_workflow = any(
        not (BRANCH_EVENTS | DEFAULT_BRANCH_EVENTS).isdisjoint(events)
        for events in events_by_path.values()
    )
    indirect_events = set(DEFAULT_BRANCH_EVENTS)
    if has_started_workflow:
        indirect_events.add("workflow_run")

    paths = []
    for path, text in sorted(files.items()):
        has_checkout = bool(_CHECKOUT.search(text))
        has_external_steps = bool(_EXTERNAL_STEPS.search(text))
        if not BRANCH_EVENTS.isdisjoint(events_by_path[path]):
            if has_checkout or has_external_steps:
                paths.append(path)
        elif not indirect_events.isdisjoint(events_by_path[path]) and (
            has_external_steps or (has_checkout and _HEAD_REFERENCE.search(text))
        ):
            paths.append(path)
    return paths


def _parse_document(text: str) -> dict[str, Any]:
    """An invalid file is empty: GitHub does not run it either."""
    parser = YAML(typ="base", pure=True)
    parser.allow_duplicate_keys = True
    try:
        document = parser.load(text)
    except YAMLError, RecursionError:
        return {}
    return document if isinstance(document, dict) else {}


def _get_events(document: Mapping[str, Any]) -> set[str]:
    """Return the workflow's events, except those that occur only when a pull request is closed."""
    events = document.get("on")
    if isinstance(events, dict):
        return {
            event
            for event, filters in events.items()
            if not (isinstance(filters, dict) and filters.get("types") in ("closed", ["closed"]))
        }
    names = events if isinstance(events, list) else [events]
    return {name for name in names if isinstance(name, str)}
