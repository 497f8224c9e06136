"""Parses a YAML settings file into plain data, and records the line of each key.

Every scalar stays a string, and the schema decides its type. So `1.10` is a branch name for one key
and a number for another, and `no` is false only where a Boolean is expected.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from app.settings.errors import KeyPath, SettingsProblem, ValidationIssue
from app.text.markdown import format_code

MAX_DEPTH = 20
MAX_VALUES = 50_000  # Counted with aliases expanded.
MAX_TEXT_CHARACTERS = 2**21
NULL_LITERALS = ("", "~", "null", "Null", "NULL")


@dataclass
class YamlDocument:
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    problems: list[SettingsProblem] = field(default_factory=list)

    def locate_issue(self, issue: ValidationIssue) -> SettingsProblem:
        """Attach the line of `issue.key`, or of its nearest parent for an aliased value."""
        key_prefixes = (issue.key[:length] for length in range(len(issue.key), -1, -1))
        return issue.to_problem(
            next((self.lines[key] for key in key_prefixes if key in self.lines), None)
        )


class _ParseError(Exception):
    def __init__(self, line: int, message: str) -> None:
        self.problem = SettingsProblem(line=line, key="", message=message)


def read_document(content: bytes, max_bytes: int) -> YamlDocument:
    if len(content) > max_bytes:
        return YamlDocument(
            problems=[
                SettingsProblem(
                    line=1, key="", message=f"The file is over {max_bytes // 1024} KiB."
                )
            ]
        )
    try:
        return _DocumentBuilder(YAML(typ="safe", pure=True).parse(content)).build()
    except _ParseError as error:
        problem = error.problem
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        problem = SettingsProblem(
            line=line, key="", message="This is not plain text. Save the file as UTF-8."
        )
    except MarkedYAMLError as error:
        problem = _describe_syntax_error(error, content)
    except AssertionError, ValueError, OverflowError:
        # ruamel.yaml raises these for an unsupported %YAML version or an invalid \U escape.
        problem = SettingsProblem(
            line=1,
            key="",
            message="The file has a directive or an escape that YAML does not allow.",
        )
    return YamlDocument(problems=[problem])


def _describe_syntax_error(error: MarkedYAMLError, content: bytes) -> SettingsProblem:
    is_unterminated = error.context_mark and any(
        word in str(error.context) for word in ("quoted", "flow", "simple key")
    )
    line = (error.context_mark if is_unterminated else error.problem_mark).line + 1
    if b"\t" in b"".join(content.splitlines()[line - 1 : line]):
        return SettingsProblem(
            line=line, key="", message="YAML does not allow a tab here. Use spaces."
        )
    if no_break_space := re.search(rb"(?m)(?:^ *|:)\xc2\xa0", content):
        line = content.count(b"\n", 0, no_break_space.start()) + 1
        return SettingsProblem(
            line=line,
            key="",
            message="YAML does not allow a no-break space here. Type a plain one.",
        )
    message = (
        f"This is not valid YAML: {format_code(str(error.problem))}. "
        "Check the indentation, close every quote and bracket, "
        "and put quotes around a value that holds `: ` or starts with a symbol."
    )
    return SettingsProblem(line=line, key="", message=message)


class _DocumentBuilder:
    """Builds data from parser events, so that exceeding a limit stops parsing immediately."""

    def __init__(self, stream: Iterator[Any]) -> None:
        self._events = stream
        self._document = YamlDocument()
        # Each anchor's value, and the value count and character count that it expands to.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._value_count = 0
        self._character_count = 0

    def build(self) -> YamlDocument:
        for event in self._events:
            if (
                isinstance(event, events.NodeEvent)
                and (data := self._read_value(event, ())) is not None
            ):
                if self._document.data is not None:
                    raise _ParseError(
                        _get_line_number(event),
                        "A second document starts here. Remove the `---` above it.",
                    )
                self._document.data = data
                self._document.lines[()] = _get_line_number(event)
        return self._document

    def _read_value(self, event: Any, key: KeyPath) -> Any:
        if len(key) > MAX_DEPTH:
            raise _ParseError(
                _get_line_number(event), f"The file is nested more than {MAX_DEPTH} levels deep."
            )
        if isinstance(event, events.AliasEvent):
            return self._resolve_alias(event)
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise _ParseError(
                _get_line_number(event),
                "YAML reads a value that starts with `!` as a tag. Put it in quotes.",
            )
        initial_value_count = self._value_count
        initial_character_count = self._character_count
        value: Any
        if isinstance(event, events.ScalarEvent):
            value = _parse_scalar(event)
        elif isinstance(event, events.SequenceStartEvent):
            value = self._read_list(key)
        else:
            value = self._read_mapping(key)
        self._add_to_totals(event, 1, len(value) if isinstance(value, str) else 0)
        if event.anchor:
            self._anchors[event.anchor] = (
                value,
                self._value_count - initial_value_count,
                self._character_count - initial_character_count,
            )
        return value

    def _resolve_alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            alias = format_code(f"*{event.anchor}"[:60])
            raise _ParseError(
                _get_line_number(event),
                f"YAML reads {alias} as an alias, and there is none. Put it in quotes.",
            )
        value, value_count, character_count = self._anchors[event.anchor]
        self._add_to_totals(event, value_count, character_count)
        return value

    def _add_to_totals(self, event: Any, value_count: int, character_count: int) -> None:
        self._value_count += value_count
        self._character_count += character_count
        if self._value_count > MAX_VALUES or self._character_count > MAX_TEXT_CHARACTERS:
            raise _ParseError(
                _get_line_number(event),
                "The file holds too many values, with its aliases expanded.",
            )

    def _iter_children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _read_list(self, key: KeyPath) -> list[Any]:
        items = []
        for index, event in enumerate(self._iter_children()):
            self._document.lines[*key, index] = _get_line_number(event)
            items.append(self._read_value(event, (*key, index)))
        return items

    def _read_mapping(self, key: KeyPath) -> dict[str, Any]:
        explicit: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for event in self._iter_children():
            if not isinstance(event, events.ScalarEvent):
                raise _ParseError(
                    _get_line_number(event),
                    "A key must be a name. If this is a value, put it in quotes.",
                )
            name = _parse_scalar(event) or str(event.value)
            child_key = (*key, name)
            if name in explicit:
                message = (
                    f"is given twice, first on line {self._document.lines[child_key]}. Keep one."
                )
                self._document.problems.append(
                    ValidationIssue(child_key, message).to_problem(_get_line_number(event))
                )
            self._document.lines[child_key] = _get_line_number(event)
            value = self._read_value(next(self._events), child_key)
            parents = value if isinstance(value, list) else [value]
            if name == "<<" and all(isinstance(parent, dict) for parent in parents):
                # A YAML merge key. Earlier parents override later ones.
                for parent in parents:
                    inherited = parent | inherited
            else:
                explicit[name] = value
        return inherited | explicit


def _parse_scalar(event: Any) -> str | None:
    if not event.style and event.value in NULL_LITERALS:
        return None
    if "\0" in event.value:
        raise _ParseError(_get_line_number(event), "A value cannot hold the character NUL.")
    # Join surrogate pairs, which JSON uses for characters outside the Basic Multilingual Plane.
    return str(event.value).encode("utf-16", "surrogatepass").decode("utf-16")


def _get_line_number(event: Any) -> int:
    return int(event.start_mark.line) + 1
