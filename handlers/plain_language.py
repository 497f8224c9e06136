"""Tells a command from plain language, and plain language from a typo or a mere "Thanks"."""

import re
from collections.abc import Iterable

from app.core.bot import Command
from app.text.mentions import Mention, get_mention_pattern

MIN_TYPO_LENGTH = 5  # Shorter words are one edit from many commands: "can" and `scan`.
ACKNOWLEDGEMENT_PATTERN = re.compile(
    r"\b(?:(?:many )?thanks?(?: you)?(?: (?:so|very) much| a lot| again)?"
    r"(?: for (?:the|your) \w+| for (?:catching|spotting|flagging) (?:this|that|it))?"
    r"|thx|ty|cheers|danke|merci|gracias|obrigad[oa]|спасибо|谢谢|ありがとう"
    r"|ok(?:ay)?|ack|noted|got it|understood|makes sense|agreed?|indeed|oops|yes|yep|lgtm"
    r"|(?:you(?:['’]re| are) )?right|(?:good|nice|great)(?: (?:catch|point|find|work|job|bot))?"
    r"|(?:i(?:['’]ll| will)|will) (?:fix|do)(?: (?:it|this|that))?"
    r"|(?:done|fixed|addressed)(?: now| it| in [0-9a-f]{7,40})?)\b"
    r"|\+1|:[\w+]+:",
    re.IGNORECASE,
)
QUOTED_LINE_PATTERN = re.compile(r"^[^\S\n]*+>.*", re.MULTILINE)
# Words that make a sentence about a command, as in "do not" and "you can use".
REFERENCE_PATTERN = re.compile(
    r"n['’]t\b|\b(?:not|never|dont|without|instead|if|when|until|before|after|the|a|about|with|via"
    r"|by|like|use[sd]?|using|ran|running|typed?|sa(?:y|id)|write|wrote|comment(?:ed)?|tried|ask)\b",
    re.IGNORECASE,
)
# A verb after a command's name makes it a noun, as in "build is failing".
PREDICATE_PATTERN = re.compile(
    r"(?:is|are|was|were|has|does|did|should|(?:is|was|has|does|did|wo)n['’]t|seems|looks"
    r"|keeps|fails|failed|means|will|would|can|could|may|might)\b",
    re.IGNORECASE,
)
QUESTION_PATTERN = re.compile(r"(?:[^.!?]|[.!]\S)*+\?")  # Matches if the first sentence is one.
# "stop suggesting type hints" is a rule for later, unlike "stop working on this".
HABIT_PATTERN = re.compile(
    r"(?!(?:work|runn|do|spend|wast|try|fix|review|refactor|implement|everyth)ing\b)\w+ing \w",
    re.IGNORECASE,
)
ONE_WORD_ARGUMENT_NAMES = ("sha", "version")
COURTESY_PATTERN = re.compile(r"(?:\W|\b(?:please|now|it|this|again|thanks)\b)*+", re.IGNORECASE)


def is_acknowledgement(text: str, app_slug: str) -> bool:
    """Return whether `text` only thanks or agrees, apart from its quotes and mentions."""
    own_text = get_mention_pattern(app_slug).sub("", QUOTED_LINE_PATTERN.sub("", text))
    return re.search(r"[\w?]", ACKNOWLEDGEMENT_PATTERN.sub("", own_text)) is None


def is_addressed_to_someone_else(text: str) -> bool:
    """Return whether `text`, which does not mention Janitor, opens with a mention."""
    own_text = QUOTED_LINE_PATTERN.sub("", text)
    return re.match(r"\s*(?:cc:? )?@\w", own_text, re.IGNORECASE) is not None


def is_command_inside_sentence(mention: Mention, command: Command) -> bool:
    """Return whether an indirect `mention` of `command` is certain enough to run it.

    A command that needs a person, such as `merge`, may be irreversible, so it never is.
    """
    if command.requires_human or mention.is_in_list:
        return False
    return REFERENCE_PATTERN.search(mention.sentence_prefix) is None


def is_conditional_or_question(mention: Mention, line: str) -> bool:
    """Return whether the command in `line`, after `mention`, may be conditional or a question.

    Examples are "If Bob agrees, @janitor merge" and "@janitor merge?".
    """
    if mention.is_command_line:
        return False
    return not mention.is_sentence_start or QUESTION_PATTERN.match(line) is not None


def is_start_of_prose(command: Command, argument: str) -> bool:
    """Return whether the name of `command` and `argument` form a sentence: "help me read this"."""
    if command.text == "question":  # A question may well start with a verb.
        return False
    if PREDICATE_PATTERN.match(argument):
        return True
    if command.text in ONE_WORD_ARGUMENT_NAMES:  # "merge these two functions" asks for a `fix`.
        return len(argument.split()) > 1
    if command.text:
        return False
    if command.bypasses_backlog:
        return HABIT_PATTERN.match(argument) is not None
    return not has_only_polite_words(argument)


def has_only_polite_words(argument: str) -> bool:
    """Return whether `argument` has only words such as "please"."""
    return COURTESY_PATTERN.fullmatch(argument) is not None


def is_typo(word: str, names: Iterable[str], *, has_argument: bool) -> bool:
    """Return whether `word` is one edit from one of `names`, and unlikely to start a sentence."""
    for name in names:
        prefix_length = sum(1 for end in range(1, len(name) + 1) if word.startswith(name[:end]))
        typed = word[prefix_length:]
        expected = name[prefix_length:]
        if typed == expected[:2][::-1] + expected[2:]:
            return True
        is_inflection = not expected and typed in ("s", "d")
        if has_argument and (len(word) < MIN_TYPO_LENGTH or is_inflection):
            continue
        if expected == typed[1:] or expected[1:] in (typed[1:], typed):
            return True
    return False
