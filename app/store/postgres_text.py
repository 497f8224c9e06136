"""Replaces NUL characters, which PostgreSQL rejects but users, agents and tests can produce."""

from typing import Any

from psycopg import Connection
from psycopg.types.string import StrDumperUnknown


class _NulReplacingDumper(StrDumperUnknown):
    def dump(self, obj: str) -> bytes:
        return obj.replace("\0", "\ufffd").encode(errors="replace")


def register_text_sanitizer(connection: Connection[Any], _: object) -> None:
    connection.adapters.register_dumper(str, _NulReplacingDumper)
