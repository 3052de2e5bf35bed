"""What every scheme is given, and what it must do."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec import Struct

from webhook_inbox.providers import content
from webhook_inbox.providers.delivery import Delivery, RefusalReason, Refused, Reply
from webhook_inbox.providers.keys import Key
from webhook_inbox.providers.profile import Profile
from webhook_inbox.providers.settings import SourceSettings

T = TypeVar("T")

_OPTIONS = ("algorithm", "tag", "endpoint_id", "secret_encoding", "verify_token_env", "status_api")


@dataclass(frozen=True)
class Setup:
    source_name: str
    settings: SourceSettings
    profile: Profile
    keys: Sequence[Key]
    verify_token: str | None = field(repr=False)


class Proof(Struct):
    """What verifying a delivery has shown: which key signed it, when, and what."""

    key: Key | None
    signed_at: float | None = None
    # The signature names its own expiry, and that has passed.
    has_lapsed: bool = False
    # The ID in the scheme's header, which the body must not contradict.
    claimed_id: str | None = None
    # What was signed, if the same signature fits other spellings of the body.
    content: bytes | None = None
    handshake: Reply | None = None
    reply_headers: dict[str, str] | None = None


def unauthorized(why: RefusalReason, detail: str = "") -> Refused:
    return Refused(401, why, detail)


class Scheme(ABC):
    methods: tuple[str, ...] = ("POST",)
    # The source settings, of those that are for some providers only, that it takes.
    options: tuple[str, ...] = ()
    signs_time = False
    signs_id_header = False
    signs_id_in_body = True
    # The route or the URL, so that a delivery for one source fails at another.
    signs_route = False
    # It signs values read from the body, and not its bytes.
    signs_fields = False

    def __init__(self, setup: Setup) -> None:
        """Raises ValueError."""
        self.setup = setup
        for option in _OPTIONS:
            if getattr(setup.settings, option) is not None and option not in self.options:
                raise ValueError(
                    f"{option} means nothing to the provider {setup.settings.provider}; remove it"
                )

    @abstractmethod
    def verify(self, delivery: Delivery, now: float) -> Proof:
        """Raises Refused."""

    @abstractmethod
    def sign(self, delivery: Delivery, now: float, event_id: str, key: Key, private_key: str | None) -> None:
        """Adds the signature, as the provider would. Raises ValueError."""

    def new_key(self) -> tuple[str, str | None]:
        """A throwaway key as a source would hold it, and the private key if there is one."""
        return secrets.token_hex(32), None

    def share_key(self) -> bool:
        """Another source has one of its keys. Returns whether that one's deliveries will fail here."""
        return self.signs_route

    def document(self, body: bytes, headers: dict[str, str]) -> Any:
        return content.document(body, headers)

    def items(self, document: Any) -> list[Any] | None:
        """A batch's items, or None if the document isn't a batch."""
        batch = self.setup.profile.batch
        found = batch(document) if batch else None
        return found if isinstance(found, list) else None

    def confirmation(self) -> Callable[[Any], None] | None:
        """A function that checks a payload with the provider, and raises Unconfirmed."""
        return None

    def load_keys(self, load: Callable[[str], T]) -> dict[Key, T]:
        loaded = {}
        for key in self.setup.keys:
            try:
                if key.text is not None:
                    loaded[key] = load(key.text)
            except ValueError as error:
                raise ValueError(f"the key {key.id!r} can't be used: {error}. Copy it again, whole") from None
        return loaded

    def require_public_url(self) -> None:
        if not self.setup.settings.public_url:
            raise ValueError(
                "this provider signs the URL that it posts to, so add it, exactly as registered: "
                f'public_url = "https://hooks.example.com/webhooks/{self.setup.source_name}"'
            )

    def url(self, delivery: Delivery) -> str:
        """As the provider saw it. Forwarding headers have no say, since anyone can send them."""
        url = (self.setup.settings.public_url or "").partition("#")[0]
        return f"{url.partition('?')[0]}?{delivery.query}" if delivery.query else url

    def registered_query(self) -> str:
        return (self.setup.settings.public_url or "").partition("#")[0].partition("?")[2]


def matching_key(matches: Iterable[Key], now: float) -> Key:
    """The first unexpired one of the keys that a signature fits."""
    why = RefusalReason.BAD_SIGNATURE
    for key in matches:
        if not key.has_expired(now):
            return key
        why = RefusalReason.EXPIRED_KEY
    raise unauthorized(why)


def header(delivery: Delivery, names: Sequence[str]) -> str:
    for name in names:
        if value := delivery.headers.get(name):
            return value
    raise unauthorized(RefusalReason.MISSING_HEADER, f"no {names[0]} header")
