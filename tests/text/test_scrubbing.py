import html
import json
from urllib.parse import quote, quote_plus

import pytest

from webhook_inbox.text.scrubbing import Scrubber


@pytest.mark.parametrize("value", ["ann@example.com", "Zoë O'Neil", "山田", "123", 'a "b"\\ 😀/c'])
@pytest.mark.parametrize(
    "write",
    [
        str.upper,
        quote,
        quote_plus,
        html.escape,
        lambda value: ascii(value)[1:-1],
        lambda value: repr(value.encode())[2:-1],
        lambda value: repr(json.dumps(value))[2:-2],
        lambda value: value.replace("'", "''"),
    ],
)
def test_a_value_is_hidden_however_it_is_escaped(value, write):
    assert Scrubber([value])(f"Bad: <{write(value)}>") == "Bad: <[redacted]>"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("to ann@ex...", "to [redacted]..."),
        ("to ann@ex", "to [redacted]"),
        ("...ple.com is taken", "...[redacted] is taken"),
        ("<n@example.co>", "<[redacted]>"),
        ("1234 and 123", "1234 and [redacted]"),
        ('  File "a.py", line 123, in f', '  File "a.py", line 123, in f'),
        ("Failing row contains (e1, null, old\nvalue).", "Failing row contains (e1, null, [redacted])."),
        ("Key (a, b)=(e1, old) already exists.", "Key (a, b)=(e1, [redacted]) already exists."),
        ("[parameters: {'a': ['old']}]\nmore", "[parameters: [redacted]]\nmore"),
    ],
)
def test_pieces_rows_and_parameters_are_hidden_and_the_rest_is_kept(text, shown):
    scrub = Scrubber(["ann@example.com", "123"], visible=["e1"])
    assert scrub(text) == shown == scrub(shown)
