"""Answers which bots a repository's settings enable."""

import hashlib
from dataclasses import dataclass
from typing import Any

from app.core.requests import SubjectKind
from app.settings.sections.repository import RepositorySettings
from app.text.markdown import format_code

ISSUE_BOTS = ("triage", "judge", "implement")
PIPELINE_BOTS = (*ISSUE_BOTS, "merge", "release")
CASE_BOTS = (*PIPELINE_BOTS, "review")


@dataclass(frozen=True)
class EnabledBots:
    settings: RepositorySettings

    def get_setting(self, bot: str, name: str, default: Any = None) -> Any:
        return getattr(self.settings.get_section(bot), name, default)

    def is_enabled(self, bot: str) -> bool:
        return self.settings.get_section(bot).is_automatic

    @property
    def is_pipeline_enabled(self) -> bool:
        """Whether a pipeline bot is enabled. Review starts itself, and needs no case."""
        return any(map(self.is_enabled, PIPELINE_BOTS))

    @property
    def has_issue_bot(self) -> bool:
        return any(map(self.is_enabled, ISSUE_BOTS))

    @property
    def has_pull_decision_bot(self) -> bool:
        return self.is_enabled("triage") or self.is_enabled("judge")

    def is_in_shadow(self, bot: str) -> bool:
        return self.settings.shadow or self.settings.get_section(bot).shadow

    @property
    def is_all_in_shadow(self) -> bool:
        """Whether every enabled bot is in shadow mode, so cases advance without writes."""
        return self.is_pipeline_enabled and all(
            self.is_in_shadow(bot) for bot in CASE_BOTS if self.is_enabled(bot)
        )

    def is_case_visible(self, kind: SubjectKind) -> bool:
        """Return whether a case of `kind` has a non-shadow bot, and so may post and alert."""
        bots = ISSUE_BOTS if kind == "issue" and self.has_issue_bot else PIPELINE_BOTS
        return any(self.is_enabled(bot) and not self.is_in_shadow(bot) for bot in bots)

    @property
    def settings_digest(self) -> str:
        parts = [
            self.settings.shadow,
            self.settings.intake,
            *map(self.settings.get_section, CASE_BOTS),
        ]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def get_disabled_reasons(self, labels: tuple[str, ...], *, is_own: bool) -> dict[str, str]:
        """Return the bots that do not take this case automatically, each with the reason."""
        reasons = {
            bot: self.get_label_exclusion_reason(bot, labels)
            if self.is_enabled(bot)
            else f"`{bot}.auto` is off."
            for bot in CASE_BOTS
        }
        if not self.is_enabled("merge") or (
            self.get_setting("merge", "effective_policy") == "bot" and not is_own
        ):
            reasons["merge"] = (
                f"`merge.policy` is `{self.get_setting('merge', 'effective_policy')}`."
            )
        return {bot: reason for bot, reason in reasons.items() if reason}

    def get_label_exclusion_reason(self, bot: str, labels: tuple[str, ...]) -> str:
        required_labels = self.get_setting(bot, "labels", ())
        if excluded_labels := [
            label
            for label in self.get_setting(bot, "exclude_labels", ())
            if label.lower() in labels
        ]:
            return f"Its label {format_code(excluded_labels[0])} is in `{bot}.exclude_labels`."
        if required_labels and not any(label.lower() in labels for label in required_labels):
            return f"It has none of the labels in `{bot}.labels`."
        return ""

    def has_required_label(self, labels: tuple[str, ...]) -> bool:
        """Return whether `labels` has one that an enabled issue bot's `labels` setting lists."""
        required_labels = [
            label
            for bot in ISSUE_BOTS
            if self.is_enabled(bot)
            for label in self.get_setting(bot, "labels", ())
        ]
        return any(label.lower() in labels for label in required_labels)
