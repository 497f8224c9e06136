"""Parses the commands and plain-language requests in a comment or description."""

import re
from dataclasses import dataclass, field

from pydantic import JsonValue

from app.core.bot import BotRegistry, Command
from app.core.requests import SubjectKind
from app.domain.commands import RESPOND_COMMAND
from app.settings.errors import find_closest_name, format_alternatives, quote_input
from app.text.markdown import format_code
from app.text.markdown_parser import ParsedMarkdown
from app.text.mentions import Mention, get_mention_pattern, iter_mentions
from handlers import plain_language
from handlers.email_replies import EmailReply
from handlers.flags import CommandSyntaxError, format_usage, parse_flags

HELP_COMMAND = "help"
MAX_COMMANDS_PER_POST = 5
MAX_BODY_CHARACTERS = 262_144  # The longest body that GitHub stores.
SUBJECT_KIND_NAMES = {"issue": "an issue", "pull": "a pull request"}
NEXT_WORD_PATTERN = re.compile(r"[^\S\n]*+(\S{0,60})")


@dataclass(frozen=True)
class ParsedCommand:
    """A parsed command. An invalid one becomes `help`, with the error message in `problem`."""

    command: str
    text: str = ""
    options: dict[str, JsonValue] = field(default_factory=dict)
    problem: str | None = None
    is_implicit: bool = False  # See `JobRequest`.


def parse_commands(
    body: str, registry: BotRegistry, subject_kind: SubjectKind, app_slug: str = ""
) -> list[ParsedCommand]:
    """Return the commands in `body`. If any has a syntax error, return only that error.

    Each command's text extends to the next command or to the end of `body`. All plain language
    becomes one `respond` command.
    """
    if not get_mention_pattern(app_slug).search(body.removeprefix("\ufeff")):
        return []
    parser = _PostParser(body[:MAX_BODY_CHARACTERS], registry, subject_kind, app_slug)
    try:
        commands = parser.parse_post()
    except CommandSyntaxError as error:
        commands = [ParsedCommand(HELP_COMMAND, problem=str(error))]
    if commands and len(body) > MAX_BODY_CHARACTERS:
        problem = f"That is over {MAX_BODY_CHARACTERS:,} characters, so no command in it ran."
        return [ParsedCommand(HELP_COMMAND, problem=problem)]
    return commands


def parse_unaddressed_reply(body: str, app_slug: str) -> str:
    """Return the text of a thread reply that has no command, or "" if it needs no answer."""
    text = EmailReply(ParsedMarkdown(body[:MAX_BODY_CHARACTERS])).get_sender_text()
    if plain_language.is_acknowledgement(text, app_slug):
        return ""
    return "" if plain_language.is_addressed_to_someone_else(text) else text


class _PostParser:
    def __init__(
        self, body: str, registry: BotRegistry, subject_kind: SubjectKind, app_slug: str
    ) -> None:
        self._markdown = ParsedMarkdown(body)
        self._email = EmailReply(self._markdown)
        self._registry = registry
        self._subject_kind = subject_kind
        self._app_slug = app_slug
        self._commands_by_word = {
            command.name.split()[0]: command for command in registry.public_commands
        }

    def parse_post(self) -> list[ParsedCommand]:
        mentions = self._list_mentions()
        requests = self._select_requests(mentions)
        if len(requests) > MAX_COMMANDS_PER_POST:
            raise CommandSyntaxError(
                f"One comment can give at most {MAX_COMMANDS_PER_POST} commands, "
                "so none of these ran."
            )
        commands = []
        plain_texts = []
        ends = [*(request.start for request in requests[1:]), self._email.end]
        for mention, end in zip(requests, ends, strict=False):
            argument_end = self._email.find_argument_end(mention.end, end)
            text = self._markdown.get_visible_text(mention.end, argument_end)
            if self._is_plain_language(mention, text):
                plain_texts.append(text.strip())
                continue
            try:
                commands.append(_parse_command(text, self._registry, self._subject_kind))
            except CommandSyntaxError as error:
                if len(requests) == 1:
                    raise
                raise CommandSyntaxError(f"{error}\n\nNone of these commands ran.") from None
        if commands:
            return [*_drop_duplicates(commands), *self._build_response("\n\n".join(plain_texts))]
        if not mentions:
            return []
        return self._build_response(self._email.get_sender_text(), is_implicit=not requests)

    def _list_mentions(self) -> list[Mention]:
        """Return the mentions, without those in an email's trailer and paths named `/janitor`."""
        sender_end = self._email.find_argument_end(0, self._email.end)
        return [
            mention
            for mention in iter_mentions(self._markdown, self._app_slug)
            if mention.start < (self._email.end if mention.is_command_line else sender_end)
            and (mention.is_direct or not mention.is_slash or self._get_named_command(mention))
        ]

    def _select_requests(self, mentions: list[Mention]) -> list[Mention]:
        """Return the mentions that start a request. The others are part of some text."""
        requests: list[Mention] = []
        for mention in mentions:
            command = self._get_named_command(mention)
            if mention.is_line_start:
                is_request = True
            elif requests:
                is_in_argument = requests[-1].is_command_line
                is_request = command is not None and mention.is_direct and not is_in_argument
            elif command and not mention.is_direct:
                is_request = plain_language.is_command_inside_sentence(mention, command)
            else:
                is_request = mention.is_direct
            if is_request:
                requests.append(mention)
        return requests

    def _get_named_command(self, mention: Mention) -> Command | None:
        match = NEXT_WORD_PATTERN.match(self._markdown.text, mention.end)
        return self._commands_by_word.get(_normalize_word(match[1])) if match else None

    def _is_plain_language(self, mention: Mention, text: str) -> bool:
        """Return whether `text`, which follows `mention`, is neither a command nor a typo."""
        if RESPOND_COMMAND not in self._registry.commands:
            return False
        line = text.partition("\n")[0]
        word, *rest = line.split(maxsplit=1) or [""]
        name = _normalize_word(word)
        argument = "".join(rest)
        if not name:  # The request may precede the mention: "Why is it slow, @janitor?"
            if mention.is_slash:
                return bool(text.strip())
            whole_text = self._email.get_sender_text()
            return (
                re.search(r"\w", get_mention_pattern(self._app_slug).sub("", whole_text))
                is not None
            )
        if _is_help_flag(name) and not argument:
            return False
        command = self._commands_by_word.get(name)
        if command is None:
            has_argument = bool(argument) and not argument.startswith("-")
            return not plain_language.is_typo(
                name, self._commands_by_word, has_argument=has_argument
            )
        if command.requires_human and plain_language.is_conditional_or_question(mention, line):
            return True
        is_whole_sentence = word.endswith((".", "!"))
        if is_whole_sentence or (mention.is_command_line and name != HELP_COMMAND):
            return False
        if argument and self._subject_kind not in command.subject_kinds:
            return True  # "@janitor fix this" on an issue means `implement`.
        return plain_language.is_start_of_prose(command, argument)

    def _build_response(self, text: str, *, is_implicit: bool = False) -> list[ParsedCommand]:
        if RESPOND_COMMAND not in self._registry.commands:
            return []
        if plain_language.is_acknowledgement(text, self._app_slug):
            return []
        return [ParsedCommand(RESPOND_COMMAND, text, is_implicit=is_implicit)]


def _drop_duplicates(commands: list[ParsedCommand]) -> list[ParsedCommand]:
    """Keep the last of equal commands, so that `pause`, `resume`, `pause` ends paused."""
    return [
        command for index, command in enumerate(commands) if command not in commands[index + 1 :]
    ]


def _parse_command(
    command_text: str, registry: BotRegistry, subject_kind: SubjectKind
) -> ParsedCommand:
    line, _, following_lines = command_text.partition("\n")
    word, *rest = line.split(maxsplit=1) or [HELP_COMMAND]
    prefix = f"{_normalize_word(word)} "
    two_word_names = [name for name in registry.commands if name.startswith(prefix)]
    if two_word_names:  # Such as `scan bugs`.
        if not rest:
            raise CommandSyntaxError(
                f"Say which: {format_alternatives(f'/janitor {name}' for name in two_word_names)}."
            )
        second_word, *rest = rest[0].split(maxsplit=1)
        word = prefix + second_word
    command = _find_command(word, registry)
    if subject_kind not in command.subject_kinds:
        allowed_kinds = " or ".join(SUBJECT_KIND_NAMES[kind] for kind in command.subject_kinds)
        raise CommandSyntaxError(
            f"{format_code(f'/janitor {command.name}')} works on {allowed_kinds}, "
            f"and this is {SUBJECT_KIND_NAMES[subject_kind]}."
        )
    options, words = parse_flags("".join(rest), command)
    if (
        command.text in plain_language.ONE_WORD_ARGUMENT_NAMES
        and plain_language.has_only_polite_words(words)
    ):
        words = ""
    # The first following line keeps its indentation, which may make it a code block.
    text = re.sub(r"\A\s*\n", "", f"{words}\n{following_lines}").rstrip() if command.text else ""
    if command.text_required and not text:
        raise CommandSyntaxError(
            f"{format_code(f'/janitor {command.name}')} needs its {command.text}.\n\n"
            f"{format_usage(command)}"
        )
    return ParsedCommand(command.name, text, options)


def _find_command(word: str, registry: BotRegistry) -> Command:
    commands = {command.name: command for command in registry.public_commands}
    name = _normalize_word(word)
    if _is_help_flag(name):
        name = HELP_COMMAND
    if name in commands:
        return commands[name]
    closest_name = find_closest_name(name, commands)
    hint = (
        f"Did you mean {format_code(f'/janitor {closest_name}')}?"
        if closest_name
        else f"Try {format_alternatives(commands)}."
    )
    raise CommandSyntaxError(f"There is no command {quote_input(word)}. {hint}")


def _normalize_word(word: str) -> str:
    return word.lower().rstrip(".,:;!?")


def _is_help_flag(name: str) -> bool:
    return name.lstrip("-–—") in (HELP_COMMAND, "h", "")
