"""send."""

import secrets
import time
from typing import BinaryIO, TextIO

import click

from webhook_inbox.cli.options import pass_inbox
from webhook_inbox.inbox import Inbox
from webhook_inbox.operations.errors import Impossible, NotFound
from webhook_inbox.providers import samples
from webhook_inbox.providers.delivery import Delivery, Refused
from webhook_inbox.providers.source import Source
from webhook_inbox.text.safety import printable
from webhook_inbox.text.schema import suggest

DEFAULT_URL = "http://127.0.0.1:8000"


@click.command()
@click.argument("source_name", metavar="SOURCE")
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--type", "event_type", help="The event's type.  [default: one that suits the provider]")
@click.option("--resource", "resource_id", help="The resource's ID.  [default: a new one]")
@click.option("--state", help="The resource's state.  [default: from the type]")
@click.option("--id", "event_id", help="The event's ID.  [default: the file's, or a new one]")
@click.option("--key", "key_id", help="The key to sign with.  [default: the first that hasn't expired]")
@click.option(
    "--private-key", type=click.File(encoding="utf-8-sig"), help="For a source that has only a public key."
)
@click.option(
    "--url", default=DEFAULT_URL, envvar="INBOX_URL", show_default=True, help="Where the inbox is served."
)
@pass_inbox
def send(
    inbox: Inbox,
    source_name: str,
    file: BinaryIO | None,
    event_type: str | None,
    resource_id: str | None,
    state: str | None,
    event_id: str | None,
    key_id: str | None,
    private_key: TextIO | None,
    url: str,
) -> None:
    """Sign a test event, or FILE, as the source's provider would, and post it."""
    import urllib3

    sources = inbox.config.sources
    if source_name not in sources:
        raise NotFound(f"no source is named {source_name!r}. {suggest(source_name, sources)}")
    if file and (resource_id or state):
        raise click.UsageError("A file is sent as it is, so --resource and --state don't apply.")
    source = sources[source_name]
    now = time.time()
    try:
        if file:
            body = file.read()
        else:
            suffix = secrets.token_hex(6)
            event_id, resource_id = event_id or f"evt_{suffix}", resource_id or f"res_{suffix}"
            body, event_type = samples.sample(source, event_id, event_type, resource_id, state, now)
            guess = None if state else samples.likely_state(source, event_type)
            if guess and guess.lower() not in event_type.lower():
                click.echo(f"Sending it with the state {guess}; --state chooses another.", err=True)
        private_text = private_key.read() if private_key else None
        delivery = samples.signed(
            source,
            body,
            now,
            event_id=event_id,
            event_type=event_type,
            key_id=key_id,
            private_key=private_text,
        )
    except ValueError as error:
        raise Impossible(f"can't sign it: {error}") from None

    path = f"/webhooks/{source_name}"
    target = url.rstrip("/").removesuffix(path) + path + (f"?{delivery.query}" if delivery.query else "")
    try:
        answer = urllib3.request(
            delivery.method, target, body=delivery.body, headers=delivery.headers, timeout=30, retries=False
        )
    except urllib3.exceptions.HTTPError as error:
        raise Impossible(
            f"no answer from {url} ({type(error).__name__}). Start `webhook-inbox serve`, or pass --url."
        ) from None
    sent = _describe(source, delivery, now)
    click.echo(printable(f"{sent}: {answer.status} {answer.data[:500].decode(errors='replace')}"))
    if answer.status >= 300:
        raise SystemExit(1)


def _describe(source: Source, delivery: Delivery, now: float) -> str:
    """Names the event by the ID that the inbox gives it, which for some providers is derived."""
    try:
        items = source.receive(delivery, now).items
    except Refused:
        return "the delivery"
    return f"{items[0].event_type} {items[0].event_id}" if len(items) == 1 else f"{len(items)} events"


COMMANDS = (send,)
