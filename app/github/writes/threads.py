"""Writes that resolve review threads."""

from typing import ClassVar

from app.github.writes.base import IdempotentWrite, WriteContext, WriteResult


class ResolveThreads(IdempotentWrite):
    """Resolves all the threads in `node_ids` with one request."""

    KIND: ClassVar[str] = "ResolveThreads"

    node_ids: tuple[str, ...]

    async def send(self, context: WriteContext) -> WriteResult:
        ids_by_alias = {f"id{index}": node_id for index, node_id in enumerate(self.node_ids)}
        variables = ", ".join(f"${alias}: ID!" for alias in ids_by_alias)
        fields = (
            f"{alias}: resolveReviewThread(input: {{threadId: ${alias}}}) {{ clientMutationId }}"
            for alias in ids_by_alias
        )
        await context.github.write_client.query(
            f"mutation({variables}) {{ {' '.join(fields)} }}", **ids_by_alias
        )
        return WriteResult()
