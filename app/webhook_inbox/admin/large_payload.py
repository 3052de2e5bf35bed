"""A program that prints an event's redacted `payload` and `raw_payload` as JSON, a line each."""

import os
import sys

from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import events
from webhook_inbox.text.documents import dump_json

if __name__ == "__main__":
    os.nice(10)
    event = events.show(Inbox(), int(sys.argv[1]))
    print(dump_json(event["payload"]), dump_json(event["raw_payload"]), sep="\n", end="")
