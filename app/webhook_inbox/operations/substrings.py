"""What searches need, and the two databases spell differently."""

import re
from typing import Any

from sqlalchemy import ColumnElement, Integer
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


def fits(text: ColumnElement[str], pattern: str) -> ColumnElement[bool]:
    """`*` is the only wildcard, and letter case matters, which SQLite's LIKE would ignore."""
    return _fits(
        text, re.sub(r"[\\%_]", r"\\\g<0>", pattern).replace("*", "%"), re.sub(r"[\[?]", r"[\g<0>]", pattern)
    )


class _fits(FunctionElement[bool]):
    inherit_cache = True


@compiles(_fits, "postgresql")
def _like(element: _fits, compiler: SQLCompiler, **options: Any) -> str:
    text, pattern, _ = element.clauses
    return f"{compiler.process(text, **options)} LIKE {compiler.process(pattern, **options)}"


@compiles(_fits, "sqlite")
def _glob(element: _fits, compiler: SQLCompiler, **options: Any) -> str:
    text, _, pattern = element.clauses
    return f"{compiler.process(text, **options)} GLOB {compiler.process(pattern, **options)}"
