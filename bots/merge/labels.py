"""Checks who edited labels. GitHub's triage role can, but only writers and Apps permit a merge."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from app.domain.commands import HOLD_LABEL
from app.domain.records.pulls.merge import MergeCommand
from app.github.reads.issues import LabelEvent, fetch_label_events
from app.github.reads.repository import RepositoryApi
from bots.merge.settings import MergeSettings


@dataclass(frozen=True)
class LabelEdit:
    label: str
    was_added: bool
    login: str | None  # None if GitHub does not list the event yet.


@dataclass(frozen=True)
class LabelHistory:
    events: Sequence[LabelEvent]  # Oldest first.
    trusted_logins: Collection[str]

    def find_untrusted_edits(
        self, labels: Collection[str], settings: MergeSettings, command: MergeCommand | None
    ) -> list[LabelEdit]:
        """Return the edits by non-writers that a merge with the current `labels` would rely on."""
        blocking_labels = (
            [HOLD_LABEL.name] if command else [HOLD_LABEL.name, *settings.exclude_labels]
        )
        removed_labels = [label.lower() for label in blocking_labels if label.lower() not in labels]
        edits = [
            edit
            for label in removed_labels
            if (edit := self._find_untrusted_removal(label, command))
        ]
        if command is None:
            required_labels = [
                label.lower() for label in settings.labels if label.lower() in labels
            ]
            additions = [self._find_untrusted_addition(label) for label in required_labels]
            if all(additions):  # Any one of `settings.labels` is enough.
                edits += filter(None, additions)
        return edits

    def _find_untrusted_addition(self, label: str) -> LabelEdit | None:
        events = self._get_events(label)
        if not events or events[-1].event != "labeled":
            return LabelEdit(label, was_added=True, login=None)
        login = events[-1].actor.login
        return (
            None if login in self.trusted_logins else LabelEdit(label, was_added=True, login=login)
        )

    def _find_untrusted_removal(self, label: str, command: MergeCommand | None) -> LabelEdit | None:
        events = self._get_events(label)
        trusted_events = [event for event in events if event.actor.login in self.trusted_logins]
        if not trusted_events or trusted_events[-1].event == "unlabeled":
            return None
        removal = events[-1]
        if removal.event != "unlabeled":
            return LabelEdit(label, was_added=False, login=None)
        if command and command.request.at > removal.created_at:
            return None
        return LabelEdit(label, was_added=False, login=removal.actor.login)

    def _get_events(self, label: str) -> list[LabelEvent]:
        return [event for event in self.events if event.label.lower() == label]


async def fetch_label_history(
    github: RepositoryApi, number: int, settings: MergeSettings
) -> LabelHistory:
    """Return the events of those labels of pull request `number` that affect the gate."""
    gate_labels = {
        label.lower() for label in (HOLD_LABEL.name, *settings.labels, *settings.exclude_labels)
    }
    events = [
        event
        for event in await fetch_label_events(github, number)
        if event.label.lower() in gate_labels
    ]
    actors = [event.actor.to_actor() for event in events]
    # An App can edit labels only where an administrator has installed it.
    app_logins = {actor.login for actor in actors if actor.is_bot}
    return LabelHistory(events, app_logins | await github.filter_writers(actors))
