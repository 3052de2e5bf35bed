"""SQLAlchemy's statements as PostgreSQL's PREPARE and EXECUTE.

Planned once, they cost a fraction of what they otherwise would, and several fit in one round trip.
"""

import hashlib
from typing import Any

from sqlalchemy import ClauseElement
from sqlalchemy.dialects.postgresql.base import PGDialect

PREFIX = "webhook_inbox_"
_DIALECT = PGDialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]


class Prepared:
    def __init__(self, statement: ClauseElement, schema: str | None) -> None:
        translation = {"schema_translate_map": {None: schema}, "render_schema_translate": True}
        compiled: Any = statement.compile(dialect=_DIALECT, **(translation if schema else {}))  # type: ignore[arg-type]
        self._constants = [(name, compiled.binds[name].value) for name in compiled.positiontup]
        # From its text, since a pooler lets other processes, of any release, share a server connection.
        self.name = PREFIX + hashlib.sha256(compiled.string.encode()).hexdigest()[:16]
        self.definition = f"PREPARE {self.name} AS {compiled.string};"

    def call(self, parameters: dict[str, Any]) -> str:
        values = ",".join([_literal(parameters.get(name, constant)) for name, constant in self._constants])
        return f"EXECUTE {self.name}({values});" if values else f"EXECUTE {self.name};"


def _literal(value: object) -> str:
    """As text, which takes the parameter's type. An E-string reads the same under any settings."""
    return "NULL" if value is None else "E'" + str(value).replace("\\", "\\\\").replace("'", "''") + "'"
