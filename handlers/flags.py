"""Separates a command's flags from its free text.

Flags come before or after the text. The text may mention flags too ("build a --json switch"), so
once it has begun, only the end of the line is searched, and only for names that match or nearly
match the command's own.
"""

import re
from dataclasses import dataclass

from pydantic import JsonValue

from app.core.bot import Command
from app.settings.errors import find_closest_name, format_key_path, quote_input
from app.settings.flags import format_flag, format_synopsis, get_flag_types
from app.settings.validation import validate_leniently
from app.text.markdown import format_code

# Mobile autocorrect replaces `--` with an en or em dash.
FLAG = re.compile(r"(?P<dashes>[-–—]{1,2})(?P<name>[a-z][\w-]*)(?:=(?P<value>.*))?", re.IGNORECASE)
TYPO_CUTOFF = 0.8


class CommandSyntaxError(Exception):
    """A command is invalid. The message is the reply, in Markdown."""


@dataclass(frozen=True)
class _ParsedFlag:
    spelling: str
    name: str
    value: str | None


def parse_flags(line: str, command: Command) -> tuple[dict[str, JsonValue], str]:
    """Return the options in `line`, and its remaining text."""
    if not line:
        return {}, ""
    flag_types = get_flag_types(command)
    words = list(re.finditer(r"\S+", line))
    first = 0
    last = len(words)
    leading: list[_ParsedFlag] = []
    trailing: list[_ParsedFlag] = []
    while first < last and (flag := _parse_flag(words[first][0], flag_types, in_text=False)):
        first += 1
        if first < last and _needs_value(flag, flag_types) and not FLAG.fullmatch(words[first][0]):
            flag = _ParsedFlag(flag.spelling, flag.name, words[first][0])
            first += 1
        leading.append(flag)
    while first < last:
        if flag := _parse_flag(words[last - 1][0], flag_types, in_text=True):
            last -= 1
        elif (
            last - first > 1
            and (flag := _parse_flag(words[last - 2][0], flag_types, in_text=True))
            and _needs_value(flag, flag_types)
        ):
            flag = _ParsedFlag(flag.spelling, flag.name, words[last - 1][0])
            last -= 2
        else:
            break
        trailing.append(flag)
    text = line[words[first].start() : words[last - 1].end()] if first < last else ""
    try:
        return _validate_flags([*leading, *reversed(trailing)], command), text
    except CommandSyntaxError as error:
        raise CommandSyntaxError(f"{error}\n\n{format_usage(command)}") from None


def format_usage(command: Command) -> str:
    return f"Usage: {format_code(f'/janitor {format_synopsis(command)}')}"


def _parse_flag(word: str, flag_types: dict[str, type], *, in_text: bool) -> _ParsedFlag | None:
    if not (match := FLAG.fullmatch(word.rstrip(".,;"))):
        return None
    name = match["name"].lower().replace("-", "_")
    value = match["value"]
    if value is None and flag_types.get(name.removeprefix("no_")) is bool:
        return _ParsedFlag(
            word, name.removeprefix("no_"), "false" if name.startswith("no_") else "true"
        )
    is_ambiguous = in_text or match["dashes"] == "-"
    if (
        is_ambiguous
        and name not in flag_types
        and not find_closest_name(name, flag_types, TYPO_CUTOFF)
    ):
        return None
    return _ParsedFlag(word.partition("=")[0], name, value)


def _needs_value(flag: _ParsedFlag, flag_types: dict[str, type]) -> bool:
    return flag.value is None and flag_types.get(flag.name) is not bool


def _validate_flags(flags: list[_ParsedFlag], command: Command) -> dict[str, JsonValue]:
    names = list(command.options.model_fields)
    values: dict[str, str] = {}
    for flag in flags:
        if flag.name not in names:
            closest_name = find_closest_name(flag.name, names)
            hint = (
                f" Did you mean {format_code(format_flag(closest_name))}?" if closest_name else ""
            )
            raise CommandSyntaxError(
                f"{format_code(command.name)} has no option {quote_input(flag.spelling)}.{hint}"
            )
        value = (flag.value or "").rstrip(".,;").strip("\"'“”‘’")
        if not value:
            raise CommandSyntaxError(f"{format_code(format_flag(flag.name))} needs a value.")
        if values.setdefault(flag.name, value) != value:
            raise CommandSyntaxError(
                f"{format_code(format_flag(flag.name))} is given twice, with different values."
            )
    options, issues = validate_leniently(command.options, values)
    if issues:
        messages = []
        for key, message in issues:
            name = format_flag(format_key_path(key)) if key else command.name
            messages.append(f"{format_code(name)} {message}")
        raise CommandSyntaxError(" ".join(messages))
    return options.model_dump(mode="json", exclude_unset=True)
