"""Reads GitHub Actions workflow files as data, to predict the runs that a release starts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from app.domain.records.release import ExpectedWorkflows

WORKFLOW_PATH = re.compile(r"\.github/workflows/[^/]+\.ya?ml")

# Uploading needs this permission, which older repositories grant by default; hence the tools.
_ASSET_UPLOAD = re.compile(
    r"contents:\s*['\"]?write|write-all|upload_url|release[ -]upload|upload-release|gh-release"
)
_FILTER_TOKEN = re.compile(r"\*\*+|\*|\[[\w.-]+\]|\\.|.")


@dataclass(frozen=True)
class _Workflow:
    path: str
    name: str
    filters_by_event: Mapping[str, Mapping[str, Any]]

    def runs_on_tag(self, tag: str) -> bool:
        if "create" in self.filters_by_event:
            return True
        filters = self.filters_by_event.get("push")
        if filters is None:
            return False
        if "tags" in filters or "tags-ignore" in filters:
            return _passes_filter(filters, "tags", tag)
        return "branches" not in filters and "branches-ignore" not in filters

    def runs_after(self, workflow_names: set[str], tag: str) -> bool:
        filters = self.filters_by_event.get("workflow_run", {})
        is_chained = not workflow_names.isdisjoint(_to_strings(filters.get("workflows")))
        return is_chained and _passes_filter(filters, "branches", tag)

    def runs_on_publication(self, *, is_prerelease: bool) -> bool:
        filters = self.filters_by_event.get("release")
        if filters is None:
            return False
        # Publishing a draft triggers neither `created` nor `prereleased`.
        activity_types = {"published"} if is_prerelease else {"published", "released"}
        return not activity_types.isdisjoint(_to_strings(filters.get("types", "published")))


def predict_workflows(
    files: Mapping[str, str], tag: str, *, is_prerelease: bool = False
) -> ExpectedWorkflows:
    """Return the workflows that `tag` and its release start. `files` maps paths to their text."""
    workflows = [_parse_workflow(path, text) for path, text in sorted(files.items())]
    on_tag = [workflow for workflow in workflows if workflow.runs_on_tag(tag)]
    started = list(on_tag)
    while True:
        names = {workflow.name for workflow in started}
        chained = [
            workflow
            for workflow in workflows
            if workflow not in started and workflow.runs_after(names, tag)
        ]
        if not chained:
            break
        started += chained
    on_publication = [
        workflow.path
        for workflow in workflows
        if workflow.runs_on_publication(is_prerelease=is_prerelease)
    ]
    return ExpectedWorkflows(
        on_tag=tuple(workflow.path for workflow in on_tag),
        after_tag_runs=tuple(workflow.path for workflow in started[len(on_tag) :]),
        on_publication=tuple(on_publication),
        uploads_after_publication=any(_ASSET_UPLOAD.search(files[path]) for path in on_publication),
    )


def _parse_workflow(path: str, text: str) -> _Workflow:
    """An invalid file has no events: GitHub does not run it either."""
    try:
        document = YAML(typ="base", pure=True).load(text)
    except YAMLError, RecursionError:
        document = None
    if not isinstance(document, dict):
        return _Workflow(path, path, {})
    events = document.get("on")
    if not isinstance(events, dict):
        events = dict.fromkeys(_to_strings(events))
    filters_by_event = {
        event: filters if isinstance(filters, dict) else {} for event, filters in events.items()
    }
    name = document.get("name")
    return _Workflow(path, name if isinstance(name, str) else path, filters_by_event)


def _passes_filter(filters: Mapping[str, Any], key: str, ref_name: str) -> bool:
    """Apply the filter `key`, or `key`-ignore, to `ref_name`."""
    if key in filters:
        return _matches_patterns(_to_strings(filters[key]), ref_name)
    return not _matches_patterns(_to_strings(filters.get(f"{key}-ignore")), ref_name)


def _matches_patterns(patterns: Sequence[str], ref_name: str) -> bool:
    """The last matching pattern decides, and one that starts with `!` excludes."""
    for pattern in reversed(patterns):
        try:
            match = re.fullmatch(
                _FILTER_TOKEN.sub(_translate_token, pattern.removeprefix("!")), ref_name
            )
        except re.PatternError:
            continue
        if match:
            return not pattern.startswith("!")
    return False


def _translate_token(match: re.Match[str]) -> str:
    """In GitHub's patterns `?`, `+` and `[]` mean what they do in a regular expression."""
    token = match[0]
    if token.startswith("**"):
        return ".*"
    if token == "*":
        return "[^/]*"
    if token in ("?", "+") or token.startswith("["):
        return token
    return re.escape(token[-1])


def _to_strings(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]
