"""What a handler's SQL does to its transaction, as far as its text shows."""

import re
from enum import Enum, auto
from functools import lru_cache

_QUOTED = re.compile(r"""--[^\n]*|/\*.*?\*/|\bE'(?:\\.|[^'])*'|'[^']*'|"[^"]*"|(\$\w*\$).*?\1""", re.S | re.I)
_ENDINGS = r"(commit|end|abort|prepare\s+transaction|rollback(?!(\s+\w+)?\s+to\b))\b"
_MAY_END = re.compile(rf"\b{_ENDINGS}", re.I)
_ENDS = re.compile(rf"(^|;)\s*{_ENDINGS}", re.I)
_LONGEST_CACHED = 2000


class Kind(Enum):
    END = auto()
    BEGIN = auto()
    SAVEPOINT = auto()
    ROLLBACK_TO = auto()
    SETTING = auto()
    READ = auto()
    WRITE = auto()


# The first that matches the statement's start. Anything else may write, as may a function called alone.
_PATTERNS = {
    Kind.BEGIN: r"begin(\s+(deferred|immediate|exclusive))?(\s+transaction)?[\s;]*$",
    Kind.SAVEPOINT: r"savepoint\b",
    Kind.ROLLBACK_TO: r"rollback\b",
    Kind.SETTING: r"(set\s+(?!constraints|transaction)|select\s+set_config\s*\()[^;]*;?\s*$",
    Kind.READ: r"(show|pragma|release)\b|select\b([^(]*$|.*?\bfrom\s+(\(|[\w.\"]++(?!\s*\()))",
}
_STARTS = {kind: re.compile(rf"\s*({pattern})", re.I | re.S) for kind, pattern in _PATTERNS.items()}


def kind_of(sql: object) -> Kind:
    """`sql` is whatever a driver takes: text, bytes, or an object that composes a statement."""
    text = sql if isinstance(sql, str) else sql.decode("latin-1") if isinstance(sql, bytes) else ""
    return (_cached_kind if len(text) <= _LONGEST_CACHED else _kind)(text)


def _kind(text: str) -> Kind:
    if _MAY_END.search(text) and _ENDS.search(_QUOTED.sub(" ", text)):
        return Kind.END
    return next((kind for kind, start in _STARTS.items() if start.match(text)), Kind.WRITE)


_cached_kind = lru_cache(500)(_kind)


def savepoint_name(sql: object) -> str:
    """Of a SAVEPOINT or a ROLLBACK TO."""
    return str(sql).rstrip("; ").split()[-1]
