"""Takes known values out of free text, such as an error or a reply, even if escaped or cut short."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from webhook_inbox.text.escapes import unescaped

REDACTED = "[redacted]"
# A shorter value is found by chance, so it counts only as a whole word of an error, and never in a payload.
_LONG = 8
# This much of a value gives it away wherever it stands. Beside a cut, less does.
_PIECE = 12
_PIECE_AT_A_CUT = 3
# Up to this many values are sought one by one, and more through an index.
_FEW = 50
_MOST_INDEXED = 100_000

# SQLAlchemy puts spaces around its dots, and a cut may fall inside an escape or a character.
_CUT = re.compile(r"(?:\\[ux]?[0-9a-f]{0,3}|%[0-9a-f]?|\ufffd)? ?(?:\.\.\.|…|\Z) ?")
# A short value may equal a line number or a status, and hiding those would only point to it.
_KEPT = re.compile(rf'^[ |]*File ".*", line \d+, in .*|\AHTTP \d{{3}}\b|{re.escape(REDACTED)}', re.MULTILINE)
_PARAMETERS = re.compile(r"(?<=\[parameters: ).*?(?=\]$|\]\\n|$)", re.MULTILINE)
# PostgreSQL's DETAIL. A value in it may span lines.
_ROW = re.compile(
    r"""(?:(?<=Failing row contains \()|(?<=\)=\()).*?"""
    r"""(?=\)(?:\.(?:$|\\n|["'])| already exists| is not present| is still referenced| is duplicated"""
    r"""| conflicts with)|\.\.\.$|\Z)""",
    re.MULTILINE | re.DOTALL,
)

Span = tuple[int, int]


class Scrubber:
    def __init__(self, values: Iterable[str], visible: Iterable[str] = ()) -> None:
        """`visible` is what the reader sees anyway. Stripe's client secret, for one, starts with an ID."""
        forms = {form for value in set(values) for form, _ in unescaped(value)}
        self._values = {_fold(line).strip() for form in forms for line in (form, *form.splitlines())} - {""}
        self._long = [value for value in self._values if len(value) >= _LONG]
        self._short = self._values.difference(self._long)
        self._visible = {_fold(text) for text in visible}

    def __call__(self, text: str) -> str:
        """For an error, a traceback or a reply."""
        return self.known_values(_ROW.sub(self._visible_columns, _PARAMETERS.sub(REDACTED, text)))

    def known_values(self, text: str) -> str:
        return _replace(text, self._in_any_form) if self._values else text

    def whole_values(self, text: str) -> str:
        """For a field of a payload, in which short values and pieces of values have meanings of their own."""
        return _replace(text, self._long_values) if self._long and len(text) >= _LONG else text

    def _visible_columns(self, row: re.Match[str]) -> str:
        # A row may hold what an earlier event wrote, which this one's values can't find.
        columns = row[0].split(", ")
        return ", ".join(c if c == "null" or _fold(c) in self._visible else REDACTED for c in columns)

    def _in_any_form(self, text: str) -> Iterator[Span]:
        yield from self._long_values(text)
        yield from (span for span in _occurrences(self._short, text) if _is_word(text, *span))
        yield from self._pieces(text)
        yield from self._pieces_at_cuts(text)

    def _long_values(self, text: str) -> Iterator[Span]:
        if len(self._long) <= _FEW:
            return _occurrences(self._long, text)
        starts = self._by_start.keys() & _windows(text, _LONG)
        return _occurrences([value for start in starts for value in self._by_start[start]], text)

    def _pieces(self, text: str) -> Iterator[Span]:
        pieces = set(_windows(text, _PIECE))
        pieces.intersection_update(_windows(self._joined, _PIECE) if self._index is None else self._index)
        if pieces:
            pieces.difference_update(_windows(self._joined_visible, _PIECE))
            yield from ((at, at + _PIECE) for at, each in enumerate(_windows(text, _PIECE)) if each in pieces)

    def _pieces_at_cuts(self, text: str) -> Iterator[Span]:
        """A value's start just before a cut, or its end just after one."""
        for cut in _CUT.finditer(text):
            before, after = cut.span()
            for size in range(_PIECE_AT_A_CUT, _PIECE):
                for start, form in ((before - size, "\0{}"), (after, "{}\0")):
                    piece = text[max(start, 0) : start + size]
                    if (
                        len(piece) == size
                        and form.format(piece) in self._joined
                        and _is_word(text, start, start + size)
                        and piece not in self._visible
                    ):
                        yield start, start + size

    @cached_property
    def _by_start(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for value in self._long:
            index[value[:_LONG]].append(value)
        return index

    @cached_property
    def _joined(self) -> str:
        return "\0".join(["", *self._values, ""])

    @cached_property
    def _joined_visible(self) -> str:
        return "\0".join(self._visible)

    @cached_property
    def _index(self) -> set[str] | None:
        """Every piece of every value, unless that would take too much memory."""
        return set(_windows(self._joined, _PIECE)) if len(self._joined) <= _MOST_INDEXED else None


def _replace(text: str, find: Callable[[str], Iterable[Span]]) -> str:
    spans = [(at[start], at[end]) for form, at in unescaped(text) for start, end in find(_fold(form))]
    if not spans:
        return text
    hidden = bytearray(len(text))
    for start, end in spans:
        hidden[start:end] = b"\1" * (end - start)
    for kept in _KEPT.finditer(text):
        hidden[kept.start() : kept.end()] = bytes(len(kept[0]))
    runs = re.finditer(b"\0+|(\1+)", hidden)
    return "".join(REDACTED if run[1] else text[run.start() : run.end()] for run in runs)


def _fold(text: str) -> str:
    """Of the same length, and the same for any letter case and for a form's way to write a space."""
    return text.replace("İ", "i").lower().replace("ς", "σ").replace("+", " ")  # noqa: RUF001


def _windows(text: str, size: int) -> Iterator[str]:
    return (text[start : start + size] for start in range(len(text) - size + 1))


def _occurrences(values: Iterable[str], text: str) -> Iterator[Span]:
    for value in values:
        start = -1
        while (start := text.find(value, start + 1)) >= 0:
            yield start, start + len(value)


def _is_word(text: str, start: int, end: int) -> bool:
    """Only ASCII counts, since some scripts put no spaces between words."""
    edges = text[max(start - 1, 0) : start + 1], text[end - 1 : end + 1]
    return not any(len(pair) == 2 and pair.isascii() and pair.isalnum() for pair in edges)
