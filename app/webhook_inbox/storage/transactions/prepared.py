"""SQLAlchemy's statements as PostgreSQL's PREPARE and EXECUTE.

Planned once, they cost a fraction of what they otherwise would, and several fit in one round trip.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ClauseElement
from sqlalchemy.dialects.postgresql.base import PGDialect

_DIALECT = PGDialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]


class Prepared:
    """Several statements that write become one, which costs less again. None then sees another's writes."""

    def __init__(self, statements: Sequence[ClauseElement], schema: str | None) -> None:
        self._schema = schema
        # For each parameter: which statement has it, and under what name.
        self._parameters: list[tuple[int, str]] = []
        *others, sql = [self._compile(index, statement) for index, statement in enumerate(statements)]
        if others:
            sql = f"WITH {', '.join(f'write_{index} AS ({each})' for index, each in enumerate(others))} {sql}"
        # From its text, since a pooler lets other processes, of any release, share a server connection.
        self.name = f"webhook_inbox_{hashlib.sha256(sql.encode()).hexdigest()[:16]}"
        self.definition = f"PREPARE {self.name} AS {sql};"

    def _compile(self, index: int, statement: ClauseElement) -> str:
        translation: Any = {"schema_translate_map": {None: self._schema}, "render_schema_translate": True}
        compiled: Any = statement.compile(dialect=_DIALECT, **(translation if self._schema else {}))
        placeholders = []
        for name in compiled.positiontup:
            if compiled.binds[name].required:
                self._parameters.append((index, name))
                placeholders.append(f"${len(self._parameters)}")
            else:
                placeholders.append(_literal(compiled.binds[name].value))
        return re.sub(r"\$(\d+)", lambda number: placeholders[int(number[1]) - 1], compiled.string)

    def call(self, parameters: Sequence[dict[str, Any]]) -> str:
        """`parameters` are each statement's."""
        values = ",".join([_literal(parameters[index][name]) for index, name in self._parameters])
        return f"EXECUTE {self.name}({values});"


def _literal(value: object) -> str:
    """As text, which takes the parameter's type. An E-string reads the same under any settings."""
    return "NULL" if value is None else "E'" + str(value).replace("\\", "\\\\").replace("'", "''") + "'"
