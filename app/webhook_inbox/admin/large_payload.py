"""A program that prints an event's redacted `payload` and `raw_payload` as JSON, a line each.

It takes the event's row as its argument, and the database's URL on standard input.
"""

import os
import sys
from dataclasses import replace

from webhook_inbox.config.environment import Environment
from webhook_inbox.inbox import Inbox
from webhook_inbox.integrations.application import Application
from webhook_inbox.operations import events
from webhook_inbox.text.documents import dump_json

if __name__ == "__main__":
    os.nice(10)
    inbox = Inbox(replace(Environment.read(), database=sys.stdin.read()))
    # The user's application is slow to load, may print, and would only tell us that URL.
    inbox.application = Application()
    event = events.show(inbox, int(sys.argv[1]))
    print(dump_json(event["payload"]), dump_json(event["raw_payload"]), sep="\n", end="")
