"""Parses `review-loop.config.md` and `review-loop.prompts.md`, and merges their values."""

import re
from collections.abc import Container, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from markdown_it import MarkdownIt

from app.core.model import Model, Strict
from app.settings.errors import (
    SettingsError,
    SettingsProblem,
    ValidationIssue,
    find_closest_name,
    format_suggestion,
)
from app.settings.validation import validate_leniently
from app.text.formatting import collapse_whitespace
from app.text.markdown import format_code
from bots.fixloop.settings import RoundCount

CONFIG_DIRECTORY = ".codex"
CONFIG_FILE = "review-loop.config.md"
PROMPTS_FILE = "review-loop.prompts.md"
MAX_FILE_BYTES = 64 * 1024

# A name that is at least this similar to a valid one is reported as a typo.
KEY_TYPO_CUTOFF = 0.8
HEADING_TYPO_CUTOFF = 0.85

OPTION_BY_HEADING = {"review prompt": "review_prompt", "fix prompt": "fix_prompt"}
OPTION_BY_CONFIG_KEY = {"max_loop": "max_rounds", "state_dir": "state_dir"}
BULLET_PATTERN = re.compile(r"^(?:[-*+]|\d+[.)])\s+")
COMMENT_PATTERN = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)


class ReviewLoopConfig(Strict):
    max_loop: RoundCount | None = None
    state_dir: str | None = None
    # These are accepted and ignored, so that a file written for another runner is valid.
    # Only `--every` and `cron` repeat the loop.
    continuous_mode: str | None = None
    session_runner: str | None = None
    automation_cadence: str | None = None


class ReviewLoopFile(NamedTuple):
    name: str  # The path as shown in messages.
    content: bytes


class SourcedValue(Model):
    value: Any
    source: str  # The file or flag that set it.


def parse_files(files: Iterable[ReviewLoopFile]) -> dict[str, SourcedValue]:
    """Return the values by option name. The first file that sets one wins; all must be valid."""
    merged_values: dict[str, SourcedValue] = {}
    for file in files:
        values = _parse_config(file) if file.name.endswith(CONFIG_FILE) else _parse_prompts(file)
        for option, value in values.items():
            merged_values.setdefault(option, SourcedValue(value=value, source=file.name))
    return merged_values


def _parse_config(file: ReviewLoopFile) -> dict[str, Any]:
    values: dict[str, str] = {}
    line_numbers: dict[str, int] = {}
    problems = []
    for line_number, key, value in _iter_assignments(_decode_file(file)):
        if key not in ReviewLoopConfig.model_fields:
            message = f"is not a setting.{format_suggestion(key, ReviewLoopConfig.model_fields)}"
            problems.append(ValidationIssue((key,), message).to_problem(line_number))
        elif value and key not in values:
            values[key] = value
            line_numbers[key] = line_number
        elif value and values[key].lower() != value.lower():
            message = f"has another value on line {line_numbers[key]}. Keep one."
            problems.append(ValidationIssue((key,), message).to_problem(line_number))
    config, issues = validate_leniently(ReviewLoopConfig, values)
    problems += [issue.to_problem(line_numbers[str(issue.key[0])]) for issue in issues]
    if problems:
        raise SettingsError(file.name, problems)
    options = {option: getattr(config, key) for key, option in OPTION_BY_CONFIG_KEY.items()}
    return {option: value for option, value in options.items() if value}


def _iter_assignments(text: str) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, key and value of each `key: value` line, and skip Markdown prose."""
    # Each comment is replaced by its newlines, so that line numbers stay correct.
    visible_text = COMMENT_PATTERN.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    for line_number, line in enumerate(visible_text.split("\n"), 1):
        parts = re.split("[:=]", BULLET_PATTERN.sub("", line.strip()), maxsplit=1)
        if len(parts) < 2:
            continue
        name = parts[0].strip().strip("*`\"'").lower()
        key = re.sub(r"[\s-]+", "_", name)
        if not re.fullmatch(r"\w{1,60}", key):
            continue
        is_snake_case = "_" in name and " " not in name
        if is_snake_case or find_closest_name(key, ReviewLoopConfig.model_fields, KEY_TYPO_CUTOFF):
            uncommented_value = re.split(r"\s#", parts[1], maxsplit=1)[0]
            yield line_number, key, uncommented_value.strip().strip("*`\"'“”‘’ ")


def _parse_prompts(file: ReviewLoopFile) -> dict[str, Any]:
    """A section ends at the next heading of its own level or higher, or at the other section."""
    text = _decode_file(file)
    lines = text.split("\n")
    tokens = MarkdownIt().disable("inline").parse(text)
    lines_by_option: dict[str, list[str]] = {}
    current_option = None
    current_tag = ""
    start_index = 0
    for token, inline_token in pairwise(tokens):
        if token.type != "heading_open" or token.level or not token.map:
            continue
        title = collapse_whitespace(inline_token.content.lower().strip("*:"))
        if title not in OPTION_BY_HEADING and current_option and token.tag > current_tag:
            continue  # This subheading is part of the prompt.
        if current_option:
            lines_by_option[current_option] = lines[start_index : token.map[0]]
        current_option = OPTION_BY_HEADING.get(title)
        current_tag = token.tag
        start_index = token.map[1]
        if error := _find_heading_error(title, lines_by_option):
            message = f"{format_code(inline_token.content)} {error}"
            problem = SettingsProblem(line=token.map[0] + 1, key=title, message=message)
            raise SettingsError(file.name, [problem])
    if current_option:
        lines_by_option[current_option] = lines[start_index:]
    prompts = {
        option: "\n".join(map(str.rstrip, section_lines)).strip()
        for option, section_lines in lines_by_option.items()
    }
    return {option: prompt for option, prompt in prompts.items() if prompt}


def _find_heading_error(title: str, seen_options: Container[str]) -> str | None:
    if option := OPTION_BY_HEADING.get(title):
        return "is there twice. Keep one." if option in seen_options else None
    if suggestion := find_closest_name(title, OPTION_BY_HEADING, HEADING_TYPO_CUTOFF):
        return f"is no section. Did you mean {format_code(suggestion.title())}?"
    return None


def _decode_file(file: ReviewLoopFile) -> str:
    if len(file.content) > MAX_FILE_BYTES:
        raise SettingsError(
            file.name, [ValidationIssue((), f"is over {MAX_FILE_BYTES:,} bytes.").to_problem(None)]
        )
    text = re.sub(r"\r\n?", "\n", file.content.decode("utf-8-sig", errors="replace"))
    if invalid_character := re.search("[\0\ufffd]", text):
        line_number = text.count("\n", 0, invalid_character.start()) + 1
        issue = ValidationIssue((), "is not UTF-8. Save it as UTF-8.")
        raise SettingsError(file.name, [issue.to_problem(line_number)])
    return text
