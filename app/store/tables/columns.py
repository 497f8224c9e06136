"""A JSON column type that holds a Pydantic value."""

from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import JSON, Column, Dialect, TypeDecorator


class PydanticJson(TypeDecorator[Any]):
    """A JSON column that holds a pydantic type."""

    impl = JSON(none_as_null=True)
    cache_ok = True

    def __init__(self, value_type: Any) -> None:
        super().__init__()
        self._adapter: TypeAdapter[Any] = TypeAdapter(value_type)

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return None if value is None else self._adapter.dump_python(value, mode="json")

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return None if value is None else self._adapter.validate_python(value)


def create_json_column(value_type: Any, *, nullable: bool = False) -> Column[Any]:
    return Column(PydanticJson(value_type), nullable=nullable)
