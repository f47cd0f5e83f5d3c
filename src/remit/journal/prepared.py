"""Statements that run at every step. SQLAlchemy writes their SQL once, and the driver is then called directly."""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

from sqlalchemy import ClauseElement, Connection, Dialect
from sqlalchemy.exc import DBAPIError

Row = Mapping[str, Any]


class Prepared:
    """Values reach the driver as they are, so they must be text, integers, bytes or None."""

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[str, tuple[str, Callable[[Row], Any]]] = {}

    def run(self, connection: Connection, *rows: Row) -> int:
        """Returns how many rows changed."""
        dialect = connection.dialect
        sql, values_of = self._compiled.get(dialect.name) or self._compile(dialect)
        return run_sql(connection, sql, map(values_of, rows))

    def _compile(self, dialect: Dialect) -> tuple[str, Callable[[Row], Any]]:
        compiled = self._statement.compile(dialect=dialect)
        order = getattr(compiled, "positiontup", None)
        assert not order or len(order) > 1, "itemgetter would not make a tuple"
        self._compiled[dialect.name] = (str(compiled), itemgetter(*order) if order else dict)
        return self._compiled[dialect.name]


def run_sql(connection: Connection, sql: str, rows: Iterable[Any] | None = None) -> int:
    driver: Any = connection.connection.dbapi_connection
    try:
        cursor = driver.cursor()
        if rows is None:
            cursor.execute(sql)
        else:
            cursor.executemany(sql, rows)
        return int(cursor.rowcount)
    except connection.dialect.loaded_dbapi.Error as error:
        raise DBAPIError.instance(sql, None, error, connection.dialect.loaded_dbapi.Error) from error
