"""The one SQL function that searches need and the two databases spell differently."""

from typing import Any

from sqlalchemy import Integer
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class position(FunctionElement[int]):
    """`position(whole, part)`, of text or of bytes: from 1, or 0 if the part isn't there."""

    type = Integer()
    inherit_cache = True


@compiles(position, "postgresql")
def _on_postgresql(element: position, compiler: SQLCompiler, **options: Any) -> str:
    whole, part = (compiler.process(each, **options) for each in element.clauses)
    return f"position({part} IN ({whole}))"


@compiles(position, "sqlite")
def _on_sqlite(element: position, compiler: SQLCompiler, **options: Any) -> str:
    return f"instr({compiler.process(element.clauses, **options)})"
