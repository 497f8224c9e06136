"""Copies every row from SQLite to PostgreSQL."""

from typing import Any

from sqlalchemy import Connection, MetaData, Table, func, select

from app.core.errors import JanitorError

EXCLUDED_TABLES = ("alembic_version", "worker", "lock", "seat")


def copy_rows(source: Connection, target: Connection) -> int:
    """Copy all rows and return their count. Both databases must have the current schema.

    Values are sent in SQLite's representation, which PostgreSQL parses as its column types.
    """
    metadata = MetaData()
    metadata.reflect(
        target,
        only=lambda name, _: source.dialect.has_table(source, name) and name not in EXCLUDED_TABLES,
    )
    for table in metadata.sorted_tables:
        if target.execute(select(table).limit(1)).first():
            raise JanitorError(
                f"The PostgreSQL database is in use: it has rows in `{table.name}`.",
                "Give an empty one.",
            )
    return sum(_copy_table(table, source, target) for table in metadata.sorted_tables)


def _copy_table(table: Table, source: Connection, target: Connection) -> int:
    column_list = ", ".join(f'"{column.name}"' for column in table.columns)
    row_count = 0
    driver: Any = target.connection.driver_connection
    with driver.cursor().copy(f'COPY "{table.name}" ({column_list}) FROM STDIN') as copy:
        for row in source.exec_driver_sql(f'SELECT {column_list} FROM "{table.name}"'):
            copy.write_row(row)
            row_count += 1
    if (id_column := table.autoincrement_column) is not None:
        # An AUTOINCREMENT table's sequence also covers deleted ids, which must not be reused.
        last_id = source.exec_driver_sql(
            "SELECT seq FROM sqlite_sequence WHERE name = ?", (table.name,)
        ).scalar()
        sequence = func.pg_get_serial_sequence(f'"{table.name}"', id_column.name)
        target.execute(
            select(func.setval(sequence, func.greatest(func.max(id_column), last_id or 1)))
        )
    return row_count
