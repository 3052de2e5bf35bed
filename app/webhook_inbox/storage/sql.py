"""Types and expressions that mean the same on both databases, so each statement is written once."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    DateTime,
    Dialect,
    Executable,
    Integer,
    LargeBinary,
    Select,
    Subquery,
    Text,
    TypeDecorator,
    bindparam,
    column,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import Insert, insert
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.elements import TextClause
from sqlalchemy.sql.functions import FunctionElement

# Compared as bytes: quicker than by locale, and the same order on both databases.
Key = Text().with_variant(Text(collation="C"), "postgresql")
# SQLite numbers rows by itself only for a plain INTEGER key.
Serial = BigInteger().with_variant(Integer(), "sqlite")


class Moment(TypeDecorator[datetime]):
    """A time in UTC. SQLite would drop the offset without converting."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def result_processor(self, dialect: Dialect, coltype: object) -> Any:
        return _in_utc


def _in_utc(value: datetime | str | None) -> datetime | None:
    # SQLite gives text, unless the connection is Django's.
    moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    return moment and (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC))


class Writes:
    """Stands in for a connection, and collects statements to be sent together."""

    def __init__(self) -> None:
        self.statements: list[tuple[Executable, dict[str, Any]]] = []

    def execute(self, statement: Executable, parameters: dict[str, Any]) -> None:
        self.statements.append((statement, parameters))


class after(FunctionElement[datetime]):
    """`after(n)`: n seconds from now by the database's clock, the only one that all hosts share."""

    type = Moment()
    inherit_cache = True


@compiles(after, "postgresql")
def _after_on_postgresql(element: after, compiler: SQLCompiler, **options: Any) -> str:
    return f"(statement_timestamp() + make_interval(secs => {compiler.process(element.clauses, **options)}))"


@compiles(after, "sqlite")
def _after_on_sqlite(element: after, compiler: SQLCompiler, **options: Any) -> str:
    return f"inbox_after({compiler.process(element.clauses, **options)})"


NOW = after(0)


def json_rows(*columns: ColumnElement[Any]) -> Subquery:
    """A table of the caller's rows, which are passed to `execute` as `rows(...)`.

    They travel as one JSON parameter. So a statement over any number of rows is compiled once,
    and costs next to nothing per row in Python.
    """
    shape = [column(each.name, each.type) for each in columns]
    return _JsonRows(shape).columns(*shape).subquery("json_rows")


def rows(records: Sequence[Any]) -> dict[str, str]:
    """Dicts or structs with the keys that `json_rows` names. A missing key is NULL."""
    return {"rows": msgspec.json.encode(records).decode()}


def insert_json_rows(*columns: Column[Any], **computed: ColumnElement[Any]) -> Insert:
    """INSERT of `rows(...)`, in the order passed. Both databases write ON CONFLICT as PostgreSQL does."""
    # Without a WHERE, SQLite takes ON CONFLICT for the start of a join condition.
    source: Select[Any] = select(json_rows(*columns), *computed.values()).where(true())
    return insert(columns[0].table).from_select([*(each.name for each in columns), *computed], source)


class _JsonRows(TextClause):
    """A SELECT whose SQL depends on the database, which `text()` can't express."""

    inherit_cache = True

    def __init__(self, shape: Sequence[ColumnElement[Any]]) -> None:
        # SQLAlchemy caches compiled statements by this text. The compilers below write the real SQL.
        super().__init__(" ".join(f"{each.name} {type(each.type).__name__}" for each in shape))
        self.shape = shape


@compiles(_JsonRows, "postgresql")
def _json_rows_on_postgresql(element: _JsonRows, compiler: SQLCompiler, **options: Any) -> str:
    values, declarations = [], []
    for each in element.shape:
        name, is_binary = f'"{each.name}"', isinstance(each.type, LargeBinary)
        values.append(f"decode({name}, 'base64') AS {name}" if is_binary else name)
        declarations.append(f"{name} {'TEXT' if is_binary else each.type.compile(compiler.dialect)}")
    records = compiler.process(bindparam("rows", type_=Text), **options)
    source = f"json_to_recordset(CAST({records} AS json)) AS r({', '.join(declarations)})"
    return f"SELECT {', '.join(values)} FROM {source}"


@compiles(_JsonRows, "sqlite")
def _json_rows_on_sqlite(element: _JsonRows, compiler: SQLCompiler, **options: Any) -> str:
    converters: dict[type, str] = {LargeBinary: "inbox_bytes", Moment: "inbox_time"}
    values = [
        f"""{converters.get(type(each.type), "")}(json_extract(value, '$.{each.name}')) AS "{each.name}" """
        for each in element.shape
    ]
    records = compiler.process(bindparam("rows", type_=Text), **options)
    # The LIMIT keeps this from being merged into a join, where it would be parsed for every outer row.
    return f"SELECT {', '.join(values)} FROM json_each({records}) LIMIT -1"


class in_ids(FunctionElement[bool]):
    """`in_ids(column, bindparam("ids"))`: the column is one of the integers passed as `integers(...)`."""

    inherit_cache = True


def integers(values: Sequence[int]) -> str:
    return ",".join(map(str, values))


@compiles(in_ids, "postgresql")
def _in_ids_on_postgresql(element: in_ids, compiler: SQLCompiler, **options: Any) -> str:
    value, choices = (compiler.process(each, **options) for each in element.clauses)
    return f"{value} = ANY(CAST('{{' || {choices} || '}}' AS BIGINT[]))"


@compiles(in_ids, "sqlite")
def _in_ids_on_sqlite(element: in_ids, compiler: SQLCompiler, **options: Any) -> str:
    value, choices = (compiler.process(each, **options) for each in element.clauses)
    return f"{value} IN (SELECT value FROM json_each('[' || {choices} || ']'))"


class row_address(FunctionElement[Any]):
    """`row_address(column)`: where its row is stored. Good within one statement, where it saves a search."""

    inherit_cache = True


@compiles(row_address)
def _row_address(element: row_address, compiler: SQLCompiler, **options: Any) -> str:
    table = compiler.process(element.clauses, **options).rpartition(".")[0]
    return f"{table}.{'ctid' if compiler.dialect.name == 'postgresql' else 'rowid'}"


class one_of(FunctionElement[bool]):
    """`one_of(value, subquery)`: IN, where the subquery runs once, first, and is never made into a join."""

    inherit_cache = True


@compiles(one_of)
def _one_of(element: one_of, compiler: SQLCompiler, **options: Any) -> str:
    value, choices = (compiler.process(each, **options) for each in element.clauses)
    return (
        f"{value} = ANY(ARRAY{choices})" if compiler.dialect.name == "postgresql" else f"{value} IN {choices}"
    )
