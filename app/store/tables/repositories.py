"""The table of known repositories."""

from sqlalchemy import BigInteger
from sqlmodel import Field, SQLModel

from app.store.tables.columns import create_json_column


class RepositoryRow(SQLModel, table=True):
    __tablename__ = "repository"

    id: int = Field(primary_key=True, sa_type=BigInteger, sa_column_kwargs={"autoincrement": False})
    # Newest first. The operator's settings for a former name still apply.
    names: list[str] = Field(sa_column=create_json_column(list[str]))
    # The bots in shadow mode under the last valid settings, so that an invalid settings file cannot
    # end shadow mode.
    shadowed: list[str] = Field(sa_column=create_json_column(list[str]))
