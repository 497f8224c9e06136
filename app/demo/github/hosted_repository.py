"""The interface of a simulated repository for tests and the demo: its users and settings."""

from typing import Any

from app.demo.github.activity.events import emit_event
from app.demo.github.state.records import SimulatedRule
from app.demo.github.state.repository import SimulatedRepository
from app.demo.github.user_actions import SimulatedCi, SimulatedUser


class HostedRepository(SimulatedRepository):
    def add_user(
        self, login: str, role: str | None = None, *, association: str | None = None
    ) -> SimulatedUser:
        """Set the role of `login`, and return a user who acts in this repository.

        `role` is read, triage, write, maintain, admin, or a custom role with its base role
        (`auditor:read`). Without a role, the user is not a collaborator. A login that ends in
        `[bot]` is a bot.
        """
        account = self.site.get_or_create_account(login)
        if role:
            self.roles[account] = role
        else:
            self.roles.pop(account, None)
        self.associations[account] = association or ("COLLABORATOR" if role else "NONE")
        return SimulatedUser(self, account)

    def get_or_create_ci(self, slug: str = "github-actions") -> SimulatedCi:
        return SimulatedCi(self, self.site.get_or_create_account(f"{slug}[bot]"))

    def add_rule(self, kind: str, branches: str = "*", **parameters: Any) -> None:
        """Add a ruleset rule such as `required_signatures`. `parameters` are as in GitHub's API."""
        self.rules.append(SimulatedRule(kind, branches, parameters))

    async def rename(self, name: str) -> None:
        old_name = self.name
        self.name = name
        self.site.repositories_by_name[self.full_name.lower()] = self
        await self._emit_repository_event(
            "renamed", changes={"repository": {"name": {"from": old_name}}}
        )

    async def archive(self) -> None:
        self.archived = True
        await self._emit_repository_event("archived")

    async def _emit_repository_event(self, action: str, **details: Any) -> None:
        emit_event(
            self, f"repository.{action}", self.site.get_or_create_admin(self.owner), **details
        )
        await self.site.webhooks.wait_until_delivered()
