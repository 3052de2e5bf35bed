"""Sources with throwaway keys, and deliveries signed for them."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from werkzeug.serving import make_server

from tests.support.waiting import free_port
from webhook_inbox.providers import samples
from webhook_inbox.providers.delivery import Delivery, Refused
from webhook_inbox.providers.keys import Key
from webhook_inbox.providers.profile import built_in, built_in_names
from webhook_inbox.providers.settings import SourceSettings
from webhook_inbox.providers.source import Source

URL = "https://hooks.example.com/webhooks/pay"
VERIFY_TOKEN = "the-verify-token"

# Every provider, in each of its modes.
VARIANTS = {name: {"provider": name} for name in built_in_names()} | {
    "discord/interactions": {"provider": "discord", "mode": "interactions"},
    "gitlab/signing_token": {"provider": "gitlab", "mode": "signing_token"},
    "meta": {"provider": "meta", "verify_token_env": "VERIFY_TOKEN"},
    "rfc9421": {"provider": "rfc9421", "algorithm": "ed25519", "public_url": URL},
    "rfc9421/hmac": {"provider": "rfc9421", "algorithm": "hmac-sha256", "public_url": URL, "tag": "hooks"},
    "square": {"provider": "square", "public_url": URL},
    "standard_webhooks/v2a": {"provider": "standard_webhooks", "endpoint_id": "ep_1"},
    "twilio": {"provider": "twilio", "public_url": URL},
}


FULFIL_HOOKS = """
from sqlalchemy import text

def fulfil(event, session):
    session.execute(text("INSERT INTO effects VALUES (:id, 'fulfil', NULL)"), {"id": event.resource_id})
"""


def fulfil(**filters):
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in ({"states": ["@paid"]} | filters).items()]
    return '[handlers.fulfil]\nsource = "pay"\non = "first"\ncall = "hooks:fulfil"\n' + "".join(lines)


def source_with(key, provider, key_id="1", verify_token=VERIFY_TOKEN, **options):
    settings = SourceSettings(provider=provider, keys=[{"id": key_id, "env": "KEY"}], **options)
    return Source("pay", settings, built_in(provider, settings.mode), [Key(key_id, text=key)], verify_token)


def refusal(source, delivery, now=None):
    """The status and the reason, or None if it is accepted."""
    try:
        source.receive(delivery, now or time.time())
    except Refused as refused:
        return refused.status, refused.reason
    return None


def posted(body, headers, query="", method="POST"):
    return Delivery(method, query, {name.lower(): value for name, value in headers.items()}, body)


@dataclass
class Provider:
    """Both ends: what a provider sends, and the source that takes it."""

    settings: dict
    source: Source
    key: str
    private_key: str | None

    def sign(self, body, event_id=None, event_type=None, age=0):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        return samples.signed(
            self.source,
            body,
            time.time() - age,
            event_id=event_id,
            event_type=event_type,
            private_key=self.private_key,
        )

    def sample(self, name="1"):
        body, event_type = samples.sample(self.source, f"evt_{name}", None, f"res_{name}", None, time.time())
        return self.sign(body, f"evt_{name}", event_type)

    def receive(self, delivery):
        return self.source.receive(delivery, time.time())

    def items(self, *arguments, **options):
        return self.receive(self.sign(*arguments, **options)).items

    def table(self, name="pay", **more):
        """Its part of an inbox.toml. The key is in the variable that `env` sets."""
        lines = [f"{key} = {json.dumps(value)}" for key, value in (self.settings | more).items()]
        return "\n".join(
            [f"[sources.{name}]", f'keys = [{{ id = "1", env = "{self._variable}" }}]', *lines, ""]
        )

    @property
    def env(self):
        return {self._variable: self.key, "VERIFY_TOKEN": VERIFY_TOKEN}

    @property
    def _variable(self):
        return f"KEY_{id(self)}"

    def site(self, local, more_config="", hooks=None, **more):
        return local(config=self.table(**more) + more_config, hooks=hooks, env=self.env)


def new_provider(variant):
    settings = VARIANTS[variant]
    key, private_key = source_with(None, **settings).scheme.new_key()
    return Provider(settings, source_with(key, **settings), key, private_key)


provider = cache(new_provider)


def deliver(site, delivery, source="pay"):
    return site.client.open(
        f"/webhooks/{source}",
        method=delivery.method,
        data=delivery.body,
        headers=delivery.headers,
        environ_overrides={"QUERY_STRING": delivery.query},
    )


@contextmanager
def serving(application):
    """A WSGI application on loopback. Gives its URL."""
    server = make_server("127.0.0.1", free_port(), application)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        thread.join()
