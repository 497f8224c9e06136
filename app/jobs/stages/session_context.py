"""Formats the conventions and the discussion for prompts. What does not fit goes in files."""

import asyncio

from app.core.proposal import StartPoint
from app.domain.context.conventions import remove_duplicates
from app.domain.context.discussion import Discussion
from app.domain.context.excerpt import select_excerpt
from app.domain.records.learned_rules import LearnedRules
from app.jobs.stages.convention_loader import (
    ConventionFileReader,
    group_by_scope,
    list_configured_conventions,
    select_for_prompt,
)
from app.jobs.stages.resources import JobResources
from app.workspace.workspace import REFERENCE_MOUNT

CONVENTIONS_FILENAME = "conventions.md"
DISCUSSION_FILENAME = "discussion.md"


class SessionContext:
    """A job's concurrent sessions share it, and each part is formatted on first use."""

    def __init__(self, resources: JobResources) -> None:
        self._resources = resources
        self._lock = asyncio.Lock()
        self._conventions_by_start: dict[StartPoint, str] = {}
        self._discussion_section: str | None = None

    async def get_conventions_section(self, start: StartPoint) -> str:
        async with self._lock:
            if start not in self._conventions_by_start:
                self._conventions_by_start[start] = await self._format_conventions(start)
            return self._conventions_by_start[start]

    async def get_discussion_section(
        self, discussion: Discussion, *, includes_review_state: bool
    ) -> str:
        async with self._lock:
            if self._discussion_section is None:
                excerpt = select_excerpt(discussion, includes_review_state=includes_review_state)
                self._discussion_section = await asyncio.to_thread(
                    self._format_discussion, discussion, excerpt
                )
            return self._discussion_section

    async def _format_conventions(self, start: StartPoint) -> str:
        resources = self._resources
        reader = ConventionFileReader(resources.git, start.target_commit)
        configured_conventions = list_configured_conventions(
            [resources.settings.instructions, resources.bot_settings.instructions],
            await resources.records.get(LearnedRules) or LearnedRules(),
        )
        conventions = remove_duplicates([*await reader.read_conventions(), *configured_conventions])
        has_scopes = not all(convention.scope.is_universal for convention in conventions)
        changed_paths = await self._list_changed_paths(start) if has_scopes else None
        selected = select_for_prompt(conventions, changed_paths)
        other_groups = group_by_scope(item for item in conventions if item not in selected)
        variables: dict[str, object] = {"other_groups": (), "other_path": "", "unread_paths": ()}
        other_path = ""
        if other_groups:
            text = resources.prompts.render(
                "shared/conventions", variables | {"groups": other_groups}
            )
            other_path = self._write_reference_file(CONVENTIONS_FILENAME, text)
        variables = {
            "groups": group_by_scope(selected),
            "other_groups": other_groups,
            "other_path": other_path,
            "unread_paths": reader.unread_paths,
        }
        return resources.prompts.render("shared/conventions", variables).strip()

    async def _list_changed_paths(self, start: StartPoint) -> list[str] | None:
        """Return the paths of the change under work, or None if the job starts without one."""
        if not start.merge_base:
            return None
        diff = await self._resources.git.diff(start.merge_base, start.commit)
        return [*diff.paths, *diff.by_old_path]

    def _format_discussion(self, discussion: Discussion, excerpt: Discussion) -> str:
        full_path = ""
        if excerpt != discussion:
            full_text = self._render_discussion(discussion, full_path)
            full_path = self._write_reference_file(DISCUSSION_FILENAME, full_text)
        return self._render_discussion(excerpt, full_path)

    def _render_discussion(self, discussion: Discussion, full_path: str) -> str:
        variables: dict[str, object] = {"discussion": discussion, "full_path": full_path}
        return self._resources.prompts.render("shared/discussion", variables).strip()

    def _write_reference_file(self, filename: str, text: str) -> str:
        """Return the file's path in the agent's sandbox."""
        directory = self._resources.working_copy.workspace.reference_directory
        (directory / filename).write_text(text)
        return f"{REFERENCE_MOUNT}/{filename}"
