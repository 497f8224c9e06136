"""Writes that label, close or reopen an issue or a pull request."""

from typing import ClassVar
from urllib.parse import quote

from app.core.requests import SubjectKind
from app.github.writes.base import IdempotentWrite, WriteContext, WriteResult


class AddLabel(IdempotentWrite):
    KIND: ClassVar[str] = "AddLabel"

    number: int
    name: str

    async def send(self, context: WriteContext) -> WriteResult:
        github = context.github
        await github.write_client.post(
            github.get_api_path(f"/issues/{self.number}/labels"), data={"labels": [self.name]}
        )
        return WriteResult()


class RemoveLabel(IdempotentWrite):
    KIND: ClassVar[str] = "RemoveLabel"

    number: int
    name: str

    async def send(self, context: WriteContext) -> WriteResult:
        github = context.github
        await github.write_client.delete(
            github.get_api_path(f"/issues/{self.number}/labels/{quote(self.name, safe='')}")
        )
        return WriteResult()


class CloseSubject(IdempotentWrite):
    KIND: ClassVar[str] = "Close"

    number: int
    kind: SubjectKind

    async def send(self, context: WriteContext) -> WriteResult:
        if self.kind == "pull":
            return await context.patch(f"/pulls/{self.number}", state="closed")
        return await context.patch(
            f"/issues/{self.number}", state="closed", state_reason="not_planned"
        )


class ReopenSubject(IdempotentWrite):
    KIND: ClassVar[str] = "Reopen"

    number: int
    kind: SubjectKind

    async def send(self, context: WriteContext) -> WriteResult:
        collection = "pulls" if self.kind == "pull" else "issues"
        return await context.patch(f"/{collection}/{self.number}", state="open")
