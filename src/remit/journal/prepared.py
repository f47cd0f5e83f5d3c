"""Statements that run at every step or request. SQLAlchemy writes their SQL once, and the driver is called directly.

Values reach the driver as they are, so they must be text, integers, booleans, bytes or None.
"""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

from sqlalchemy import Boolean, ClauseElement, Connection, Dialect, Row, Select, result_tuple
from sqlalchemy.exc import DBAPIError

Values = Mapping[str, Any]


class Prepared:
    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[str, tuple[str, Callable[[Values], Any]]] = {}

    def run(self, connection: Connection, *rows: Values) -> int:
        """Returns how many rows changed."""
        sql, arranged = self._compiled.get(connection.dialect.name) or self._compile(connection.dialect)
        return run_sql(connection, sql, map(arranged, rows))

    def _compile(self, dialect: Dialect) -> tuple[str, Callable[[Values], Any]]:
        compiled = self._statement.compile(dialect=dialect)
        order = getattr(compiled, "positiontup", None)
        assert not order or len(order) > 1, "itemgetter would not make a tuple"
        self._compiled[dialect.name] = (str(compiled), itemgetter(*order) if order else dict)
        return self._compiled[dialect.name]


class Query:
    def __init__(self, statement: Select[Any]) -> None:
        self._statement = statement
        self._compiled: dict[str, tuple[str, dict[str, Any], list[str] | None]] = {}
        self._row = result_tuple(list(statement.selected_columns.keys()))
        # SQLite returns these as numbers.
        self._booleans = [n for n, column in enumerate(statement.selected_columns) if isinstance(column.type, Boolean)]

    def rows(self, connection: Connection, **values: object) -> list[Row[Any]]:
        sql, constants, order = self._compiled.get(connection.dialect.name) or self._compile(connection.dialect)
        values = constants | values
        driver: Any = connection.connection.dbapi_connection
        try:
            found = driver.execute(sql, values if order is None else [values[name] for name in order]).fetchall()
        except connection.dialect.loaded_dbapi.Error as error:
            raise _wrapped(connection, sql, error) from error
        return [self._row(self._typed(row) if self._booleans else row) for row in found]

    def _typed(self, row: Iterable[Any]) -> list[Any]:
        typed = list(row)
        for place in self._booleans:
            typed[place] = None if typed[place] is None else bool(typed[place])
        return typed

    def _compile(self, dialect: Dialect) -> tuple[str, dict[str, Any], list[str] | None]:
        compiled = self._statement.compile(dialect=dialect)
        constants = {name: bound.value for bound, name in compiled.bind_names.items() if not bound.required}
        self._compiled[dialect.name] = (str(compiled), constants, compiled.positiontup)
        return self._compiled[dialect.name]


def run_sql(connection: Connection, sql: str, rows: Iterable[Any] | None = None) -> int:
    driver: Any = connection.connection.dbapi_connection
    try:
        cursor = driver.cursor()
        if rows is None:
            cursor.execute(sql)
        elif connection.dialect.name == "sqlite":
            cursor.executemany(sql, rows)
        else:
            # Not as a pipeline: PostgreSQL times out a client that freezes between statements, but not inside one.
            return sum(cursor.execute(sql, row).rowcount for row in rows)
        return int(cursor.rowcount)
    except connection.dialect.loaded_dbapi.Error as error:
        raise _wrapped(connection, sql, error) from error


def _wrapped(connection: Connection, sql: str, error: Exception) -> Exception:
    return DBAPIError.instance(sql, None, error, connection.dialect.loaded_dbapi.Error)
