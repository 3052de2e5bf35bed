"""Undoes the escapes of Python, JSON, URLs, HTML and SQL, and remembers where each character came from."""

import html
import re
from collections.abc import Iterator, Sequence

# A URL inside JSON inside a repr has three.
_MOST_LAYERS = 3
_BYTE, _HEX = r"(?:%|\\x)", "[0-9a-fA-F]"
_ESCAPE = re.compile(
    rf"(?P<utf8>{_BYTE}[c-fC-F]{_HEX}(?:{_BYTE}[89abAB]{_HEX}){{1,3}}|{_BYTE}{_HEX}{{2}})"
    rf"|(?P<utf16>\\u[dD][89abAB]{_HEX}{{2}}\\u{_HEX}{{4}}|\\u{_HEX}{{4}})"
    rf"|(?P<utf32>\\U000{_HEX}{{5}})"
    r"|(?P<entity>&#?\w{1,8};)"
    r"""|\\[\\/'"nrt]|''|"{2}"""
)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


def unescaped(text: str) -> Iterator[tuple[str, Sequence[int]]]:
    """The text, and then the text less each layer of escapes.

    With each come the offsets in the original of its characters and of its end.
    """
    offsets: Sequence[int] = range(len(text) + 1)
    yield text, offsets
    for _ in range(_MOST_LAYERS):
        pieces: list[str] = []
        moved: list[int] = []
        done = 0
        for match in _ESCAPE.finditer(text):
            if (plain := _decode(match)) != match[0]:
                pieces += text[done : match.start()], plain
                moved += [*offsets[done : match.start()], *[offsets[match.start()]] * len(plain)]
                done = match.end()
        if not done:
            return
        text, offsets = "".join(pieces) + text[done:], [*moved, *offsets[done:]]
        yield text, offsets


def _decode(match: re.Match[str]) -> str:
    if match.lastgroup is None:
        return _CONTROLS.get(match[0][1], match[0][1])
    if match.lastgroup == "entity":
        return html.unescape(match[0])
    data = bytes.fromhex(re.sub(r"%|\\.", "", match[0]))
    try:
        return data.decode({"utf8": "utf-8", "utf16": "utf-16-be", "utf32": "utf-32-be"}[match.lastgroup])
    except UnicodeDecodeError:
        return data.decode("latin-1")
