"""A program that redacts an event whose body is too large for the web process to parse.

All that it needs comes pickled from that process, so both follow one configuration whatever inbox.toml
says by now. It answers with the pickled record, whose `payload` and `raw_payload` are JSON text.
"""

import os
import pickle
import sys

from webhook_inbox.operations import events
from webhook_inbox.operations.payloads import Body
from webhook_inbox.providers.keys import Key
from webhook_inbox.providers.source import Source
from webhook_inbox.text.documents import dump_json

if __name__ == "__main__":
    os.nice(10)
    setup, secrets, record, content = pickle.load(sys.stdin.buffer)
    source = None
    if setup:
        name, settings, profile = setup
        source = Source(name, settings, profile, [Key(key.id, key.expires) for key in settings.keys])
    size = None if content is None else len(content)
    record = events.with_body(record, Body(source, secrets, record["headers"], size, content))
    record |= {field: dump_json(record[field]) for field in ("payload", "raw_payload")}
    pickle.dump(record, sys.stdout.buffer)
