"""Indents and colours JSON as text, so numbers keep every digit and a long one can be cut anywhere."""

import json
import re
from collections.abc import Iterator
from typing import Any

from markupsafe import Markup, escape

from webhook_inbox.text.documents import dump_json
from webhook_inbox.text.safety import printable

MOST_CHARACTERS = 40_000

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+(?:":?)?|\{\}|\[\]|[{}\[\],]|[^"{}\[\],]+')


def highlighted(payload: Any) -> tuple[Markup, bool]:
    """The payload as highlighted HTML, and whether it had to be cut short."""
    text = dump_json(payload)
    return Markup("".join(_pieces(text[:MOST_CHARACTERS]))), len(text) > MOST_CHARACTERS


def _pieces(text: str) -> Iterator[str]:
    depth = 0
    for token in _TOKEN.findall(text):
        if token in ("{", "[", ","):
            depth += token != ","
            yield f"{token}\n{'  ' * depth}"
        elif token in ("}", "]"):
            depth -= 1
            yield f"\n{'  ' * depth}{token}"
        elif token.startswith('"') and token.endswith('":') and len(token) > 2:
            yield f'<span class="key">{_readable(token[:-1])}</span>: '
        elif token.startswith('"'):
            yield f'<span class="string">{_readable(token)}</span>'
        else:
            yield f'<span class="literal">{escape(token)}</span>'


def _readable(string: str) -> str:
    """Letters of any script are shown as they are, and control characters stay escaped."""
    try:
        return escape(
            printable(json.dumps(json.loads(string), ensure_ascii=False)) if "\\u" in string else string
        )
    except ValueError:
        # It is where the document was cut.
        return escape(string)
