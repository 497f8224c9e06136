"""Reads GitHub Actions workflows as data. Nothing in them is executed here."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, product
from typing import Any

from app.settings.document import YamlDocument, read_document
from app.text.markdown import format_code
from app.workspace.detection.files import MAX_YAML_BYTES, ProjectFiles

MAX_MATRIX_COMBINATIONS = 256  # GitHub's own limit.
MAX_JOB_STEPS = 200
MAX_EXPANDED_CHARACTERS = 20_000
WORKFLOW_PATH = re.compile(r"\.github/workflows/[^/]+\.ya?ml")
ACTION_PATH = re.compile(r"\.github/(.+/)?action\.ya?ml")
CI_EVENTS = frozenset({"push", "pull_request", "merge_group", "workflow_call"})
REFERENCE = re.compile(r"\$\{\{ *([\w.-]+) *\}\}")
OTHER_SYSTEMS = re.compile(r"(?i)windows|macos")

type Variables = Mapping[str, Any]  # By context name: `matrix`, `env` and `inputs`.


@dataclass(frozen=True)
class WorkflowStep:
    """A `run` step. There is one for each distinct result of substituting the matrix."""

    workflow: str  # The path of the workflow's file.
    job: str
    run: str
    directory: str = ""  # Relative to the repository's root.
    env: Mapping[str, str] = field(default_factory=dict)  # Omits values that are not literal.
    condition: str = ""  # The step's `if`, not evaluated.

    @property
    def commands(self) -> list[str]:
        """The lines of `run`, except comments and lines with an expression that has no value."""
        lines = (line.strip() for line in re.sub(r"\\\r?\n[ \t]*", "", self.run).splitlines())
        return [line for line in lines if line and not line.startswith("#") and "${{" not in line]


@dataclass(frozen=True)
class WorkflowAction:
    """A `uses` step. There is one for each distinct result of substituting the matrix."""

    workflow: str
    job: str
    name: str  # In lower case and without the version, such as "actions/setup-node".
    inputs: Mapping[str, str] = field(default_factory=dict)  # Omits values that are not literal.


@dataclass(frozen=True)
class Workflows:
    """The steps that run on Linux for a push or a pull request, in the order of their files."""

    steps: tuple[WorkflowStep, ...] = ()
    actions: tuple[WorkflowAction, ...] = ()
    problems: tuple[str, ...] = ()  # One sentence for each unreadable file.

    def get_steps(self, directory: str) -> tuple[WorkflowStep, ...]:
        return tuple(step for step in self.steps if step.directory == directory)

    def list_input_values(self, action_name: str, input_name: str) -> list[str]:
        """Return the distinct values of an input, such as each `node-version` of a matrix."""
        values = (
            action.inputs.get(input_name) for action in self.actions if action.name == action_name
        )
        return list(dict.fromkeys(filter(None, values)))


def is_workflow_file(path: str) -> bool:
    """Return whether `path` is a workflow or a local action."""
    return bool(WORKFLOW_PATH.fullmatch(path) or ACTION_PATH.fullmatch(path))


def read_workflows(files: ProjectFiles) -> Workflows:
    texts = files.root.texts
    return _read_texts(tuple(sorted(item for item in texts.items() if is_workflow_file(item[0]))))


@lru_cache(maxsize=16)  # Parsing YAML is slow, and most commits have the same workflows.
def _read_texts(texts: tuple[tuple[str, str], ...]) -> Workflows:
    documents = {
        path: read_document(text.encode(errors="replace"), MAX_YAML_BYTES) for path, text in texts
    }
    local_actions = {
        posixpath.dirname(path): _as_mapping(document.data)
        for path, document in documents.items()
        if ACTION_PATH.fullmatch(path)
    }
    entries: list[WorkflowStep | WorkflowAction] = []
    for path, document in documents.items():
        workflow = _as_mapping(document.data)
        if WORKFLOW_PATH.fullmatch(path) and _is_ci(workflow):
            for name, job in _as_mapping(workflow.get("jobs")).items():
                entries += _JobReader(path, workflow, name, _as_mapping(job), local_actions).read()
    return Workflows(
        steps=tuple(entry for entry in entries if isinstance(entry, WorkflowStep)),
        actions=tuple(entry for entry in entries if isinstance(entry, WorkflowAction)),
        problems=tuple(
            _describe_problem(path, document)
            for path, document in documents.items()
            if document.problems
        ),
    )


def _describe_problem(path: str, document: YamlDocument) -> str:
    problem = document.problems[0]
    cause = f"{format_code(problem.key)} {problem.message}" if problem.key else problem.message
    return f"Janitor could not read {format_code(path)}, line {problem.line}. {cause}"


def _is_ci(workflow: Mapping[str, Any]) -> bool:
    triggers = workflow.get("on")
    if isinstance(triggers, dict):
        events = set(triggers)
        if set(_as_mapping(triggers.get("push"))) == {"tags"}:  # It publishes a release.
            events.remove("push")
    else:
        events = set(map(str, _as_list(triggers) or [triggers]))
    return bool(events & CI_EVENTS)


@dataclass(frozen=True)
class _JobReader:
    path: str
    workflow: Mapping[str, Any]
    name: str
    job: Mapping[str, Any]
    local_actions: Mapping[str, Mapping[str, Any]]

    def read(self) -> list[WorkflowStep | WorkflowAction]:
        contexts = []
        for matrix in _list_combinations(_get_mapping(self.job, "strategy", "matrix")):
            variables = {"matrix": matrix}
            for scope in (self.workflow, self.job):
                variables = _add_env(variables, scope)
            if not OTHER_SYSTEMS.search(_substitute(self.job.get("runs-on"), variables)):
                contexts.append(variables)
        defaults = {
            **_get_mapping(self.workflow, "defaults", "run"),
            **_get_mapping(self.job, "defaults", "run"),
        }
        entries = {
            repr(entry): entry
            for step in _as_list(self.job.get("steps"))[:MAX_JOB_STEPS]
            for variables in contexts
            for entry in self._read_step(defaults | _as_mapping(step), variables)
        }
        return list(entries.values())

    def _read_step(
        self, step: Mapping[str, Any], variables: Variables, *, is_nested: bool = False
    ) -> Iterator[WorkflowStep | WorkflowAction]:
        variables = _add_env(variables, step)
        if run := _substitute(step.get("run"), variables):
            directory = posixpath.normpath(_substitute(step.get("working-directory"), variables))
            yield WorkflowStep(
                workflow=self.path,
                job=self.name,
                run=run,
                directory="" if directory == "." else directory,
                env=variables["env"],
                condition=str(step.get("if") or ""),
            )
        elif uses := _substitute(step.get("uses"), variables):
            inputs = _resolve_literals(step.get("with"), variables)
            action = self.local_actions.get(posixpath.normpath(uses))
            if action and not is_nested:
                yield from self._read_local_action(action, inputs, variables)
            else:
                yield WorkflowAction(self.path, self.name, uses.partition("@")[0].lower(), inputs)

    def _read_local_action(
        self, action: Mapping[str, Any], inputs: Mapping[str, str], variables: Variables
    ) -> Iterator[WorkflowStep | WorkflowAction]:
        defaults = {
            name: _as_mapping(definition).get("default")
            for name, definition in _as_mapping(action.get("inputs")).items()
        }
        variables = {**variables, "inputs": {**defaults, **inputs}}
        for step in _as_list(_get_mapping(action, "runs").get("steps"))[:MAX_JOB_STEPS]:
            yield from self._read_step(_as_mapping(step), variables, is_nested=True)


def _list_combinations(matrix: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the combinations of `matrix`, with `exclude` and `include` applied as GitHub does."""
    axes = {
        name: values
        for name, values in matrix.items()
        if name not in ("include", "exclude") and _as_list(values)
    }
    exclusions = [_as_mapping(entry) for entry in _as_list(matrix.get("exclude"))]
    rows = islice(product(*axes.values()), MAX_MATRIX_COMBINATIONS if axes else 0)
    candidates = (dict(zip(axes, row, strict=True)) for row in rows)
    combinations = [
        candidate
        for candidate in candidates
        if not any(entry and entry.items() <= candidate.items() for entry in exclusions)
    ]
    additions = []
    for entry in map(_as_mapping, _as_list(matrix.get("include"))[:MAX_MATRIX_COMBINATIONS]):
        matches = [
            combination
            for combination in combinations
            if all(combination[name] == entry[name] for name in entry if name in axes)
        ]
        for combination in matches:
            combination.update(entry)
        if not matches:
            additions.append(entry)
    return (combinations + additions)[:MAX_MATRIX_COMBINATIONS] or [{}]


def _add_env(variables: Variables, scope: Mapping[str, Any]) -> dict[str, Any]:
    env = variables.get("env", {}) | _resolve_literals(scope.get("env"), variables)
    return {**variables, "env": env}


def _resolve_literals(mapping: object, variables: Variables) -> dict[str, str]:
    values = {name: _substitute(value, variables) for name, value in _as_mapping(mapping).items()}
    return {name: value for name, value in values.items() if "${{" not in value}


def _substitute(template: object, variables: Variables) -> str:
    """Replace references such as `${{ matrix.os }}` in `template`. Other expressions remain."""
    remaining_characters = MAX_EXPANDED_CHARACTERS

    def resolve_reference(match: re.Match[str]) -> str:
        nonlocal remaining_characters
        *parents, name = match[1].split(".")
        value = _get_mapping(variables, *parents).get(name)
        if not isinstance(value, str) or len(value) > remaining_characters:
            return match[0]
        remaining_characters -= len(value)
        return value

    return REFERENCE.sub(resolve_reference, template) if isinstance(template, str) else ""


def _get_mapping(mapping: Mapping[str, Any], *keys: str) -> Mapping[str, Any]:
    for key in keys:
        mapping = _as_mapping(mapping.get(key))
    return mapping


def _as_mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
