"""Plays a source's provider, with keys made for the purpose."""

import itertools
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from webhook_inbox.providers import samples
from webhook_inbox.providers.delivery import Delivery
from webhook_inbox.providers.keys import Key
from webhook_inbox.providers.source import Source
from webhook_inbox.text.documents import Malformed

ACTIVE, RETIRING, UNKNOWN = "active", "retiring", "unknown"
RESOURCE = "drill_resource"
# Neither has a part in authenticity. The status API is a real service, and the sample has one version.
_LEFT_OUT = {"status_api": None, "spec_versions": None}


@dataclass
class Sent:
    delivery: Delivery
    event_id: str


class SampleSender:
    def __init__(self, original: Source) -> None:
        self._original = original
        self._numbers = itertools.count(1)
        self._keys = {name: original.scheme.new_key() for name in (ACTIVE, RETIRING, UNKNOWN)}
        self._signer = self._copy([self._key(name) for name in self._keys])
        self.secrets = [each for pair in self._keys.values() for each in pair if each]
        self._state = self._known_state()

    def source(self, retiring_in: timedelta = timedelta(days=1)) -> Source:
        return self._copy([self._key(ACTIVE), self._key(RETIRING, datetime.now(UTC) + retiring_in)])

    def neighbour(self, *, shares_key: bool) -> Source:
        """The same provider at another address. Its key has the same ID either way."""
        settings = self._original.settings
        path, mark, query = (settings.public_url or "").partition("?")
        neighbour = self._copy(
            [Key(ACTIVE, text=self._keys[ACTIVE if shares_key else UNKNOWN][0])],
            f"{self._original.name}-neighbour",
            public_url=settings.public_url and f"{path}-neighbour{mark}{query}",
            endpoint_id=settings.endpoint_id and f"{settings.endpoint_id}-neighbour",
        )
        if shares_key:
            neighbour.scheme.share_key()
        return neighbour

    def event(self, *, key: str = ACTIVE, age: float = 0, resource: str | None = None) -> Sent:
        """Makes a signed event, by default for a new resource. Its signature is `age` seconds old."""
        number, now = next(self._numbers), time.time()
        event_id = f"drill_event_{number:03}"
        # No two at one time, or bodies that hold no ID would be twins.
        body, event_type = samples.sample(
            self._signer, event_id, None, resource or f"{RESOURCE}_{number}", self._state, now - 1000 + number
        )
        delivery = samples.signed(
            self._signer,
            body,
            now - age,
            event_id=event_id,
            event_type=event_type,
            key_id=key,
            private_key=self._keys[key][1],
        )
        return Sent(delivery, event_id)

    def _known_state(self) -> str | None:
        """A state that the source's rank tables have. None if the sample's own state will do."""
        lifecycles = self._signer.lifecycles.values()
        for self._state in [None, *(state for each in lifecycles for state in each.places)]:
            delivery = self.event().delivery
            with suppress(Malformed):
                event_type = samples.sample(self._signer, "", None, "", self._state, 0)[1]
                payload = self._signer.payloads(delivery.body, delivery.headers)[0]
                any(each.read(payload, "", event_type, RESOURCE, None) for each in lifecycles)
                return self._state
        return None

    def _key(self, name: str, expires: datetime | None = None) -> Key:
        return Key(name, expires, self._keys[name][0])

    def _copy(self, keys: list[Key], name: str | None = None, **changes: object) -> Source:
        original = self._original
        settings = original.settings.model_copy(update=_LEFT_OUT | changes)
        profile = original.profile.model_copy(update={"spec_versions": None})
        return Source(name or original.name, settings, profile, keys)
