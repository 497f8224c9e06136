"""The short rules that writers have taught Janitor for a repository."""

import posixpath
from datetime import datetime
from typing import ClassVar, Self

from app.core.errors import JanitorError
from app.core.model import Model
from app.core.record import Record
from app.text.formatting import collapse_whitespace
from app.text.markdown import format_code

MAX_RULE_COUNT = 100
MAX_RULE_CHARACTERS = 500
MAX_RULE_PATH_CHARACTERS = 200


class InvalidRuleError(JanitorError):
    """A rule cannot be stored, changed or removed. The stored rules are unchanged."""


class LearnedRule(Model):
    id: int
    text: str  # One line.
    path: str = ""  # A file, directory or glob from the repository's root. Empty for all files.
    author: str
    source_url: str = ""
    created_at: datetime

    def format_markdown(self) -> str:
        scope = f" (for {format_code(self.path)})" if self.path else ""
        return f"Rule {self.id}{scope}: {self.text}"


class LearnedRules(Record):
    """A repository's rules, oldest first, under the empty key."""

    KIND: ClassVar[str] = "learned rules"

    rules: tuple[LearnedRule, ...] = ()
    last_id: int = 0  # Ids are never reused, so a repeated `forget` cannot remove another rule.

    def get_rule(self, rule_id: int) -> LearnedRule:
        for rule in self.rules:
            if rule.id == rule_id:
                return rule
        raise InvalidRuleError(f"There is no rule {rule_id}.", "`/janitor forget` lists the rules.")

    def find_rule(self, text: str, path: str = "") -> LearnedRule | None:
        """Return the rule for `path` that equals `text`, ignoring case and whitespace."""
        key = (_normalize_text(text).casefold(), _normalize_path(path))
        return next((rule for rule in self.rules if (rule.text.casefold(), rule.path) == key), None)

    def with_rule(
        self, text: str, path: str = "", *, author: str, source_url: str, created_at: datetime
    ) -> Self:
        """Add a rule, unless an equal one exists. `find_rule(text, path)` then returns it."""
        if self.find_rule(text, path):
            return self
        if len(self.rules) >= MAX_RULE_COUNT:
            raise InvalidRuleError(
                f"This repository already has the maximum of {MAX_RULE_COUNT} rules.",
                "Remove one with `/janitor forget`, or move some to `AGENTS.md`.",
            )
        rule = LearnedRule(
            id=self.last_id + 1,
            text=_normalize_text(text),
            path=_normalize_path(path),
            author=author,
            source_url=source_url,
            created_at=created_at,
        )
        return self.replace(rules=(*self.rules, rule), last_id=rule.id)

    def with_edited_rule(self, rule_id: int, text: str, path: str = "") -> Self:
        edited = self.get_rule(rule_id).replace(
            text=_normalize_text(text), path=_normalize_path(path)
        )
        duplicate = self.find_rule(text, path)
        if duplicate and duplicate.id != rule_id:
            raise InvalidRuleError(
                f"Rule {duplicate.id} already has this text and path.",
                f"Remove rule {rule_id} instead.",
            )
        return self.replace(
            rules=tuple(edited if rule.id == rule_id else rule for rule in self.rules)
        )

    def without_rule(self, rule_id: int) -> Self:
        """Remove rule `rule_id`. Removing a missing rule changes nothing."""
        return self.replace(rules=tuple(rule for rule in self.rules if rule.id != rule_id))


def _normalize_text(text: str) -> str:
    text = collapse_whitespace(text)
    if not text:
        raise InvalidRuleError("The rule's text is empty.", "Write the rule in a sentence or two.")
    if len(text) > MAX_RULE_CHARACTERS:
        raise InvalidRuleError(
            f"The rule has {len(text):,} characters, and the maximum is {MAX_RULE_CHARACTERS}.",
            "Shorten it, or put it in `AGENTS.md`.",
        )
    return text


def _normalize_path(path: str) -> str:
    """Return `path` without quotes, `./` and outer slashes. The root becomes the empty string."""
    path = path.strip().strip("`\"'").replace("\\", "/")
    if len(path) > MAX_RULE_PATH_CHARACTERS:
        raise InvalidRuleError(
            f"The path has {len(path):,} characters, "
            f"and the maximum is {MAX_RULE_PATH_CHARACTERS}.",
            "Use a directory or a glob, such as `src/**/*.py`.",
        )
    if ".." in path.split("/") or not path.isprintable():
        raise InvalidRuleError(
            f"The path {format_code(path)} is not inside the repository.",
            "Give it from the repository's root, such as `src/api`.",
        )
    return posixpath.normpath(f"/{path}").lstrip("/")
