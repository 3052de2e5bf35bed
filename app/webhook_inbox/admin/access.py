"""Who may come in: whoever shows the admin token, or a cookie that was given for it."""

import hmac
import secrets
import time
from urllib.parse import urlsplit

from flask import g, redirect, request, url_for
from itsdangerous import BadSignature, TimestampSigner
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, TooManyRequests, Unauthorized
from werkzeug.wrappers import Response

from webhook_inbox.admin.throttle import Throttle
from webhook_inbox.telemetry import counters
from webhook_inbox.telemetry.log import log

COOKIE = "inbox_session"
SESSION_SECONDS = 12 * 3600
_OPEN = ("dashboard.login", "dashboard.log_in")


class Access:
    def __init__(self, token: str | None) -> None:
        self._token = (token or "").encode(errors="surrogateescape")
        # Signed with the token, so a new token ends every session.
        self._signer = TimestampSigner(self._token, "session", key_derivation="hmac", digest_method="sha256")
        self._throttle = Throttle()

    def guard(self) -> Response | None:
        """Sets `g.operator`, or turns the request away."""
        if request.endpoint == "dashboard.static":
            return None
        if not self._token:
            raise Forbidden("closed until INBOX_ADMIN_TOKEN is set")
        if request.method == "POST" and _is_cross_site():
            raise Forbidden("requests from other sites are refused")
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        if session := self._session():
            g.csrf_token = session
        if scheme.lower() == "bearer":
            if not self.is_token(offered.strip().encode("latin-1", "replace")):
                raise _unauthorized("the token is wrong")
            g.operator = f"api:{request.remote_addr}"
        elif session:
            shown = request.headers.get("X-CSRF-Token") or request.form.get("csrf_token", "")
            is_change = request.method == "POST" and request.endpoint not in _OPEN
            if is_change and not hmac.compare_digest(shown.encode(), session.encode()):
                raise Forbidden("the form has expired; load its page again")
            g.operator = f"dashboard:{request.remote_addr}"
        elif request.endpoint not in _OPEN:
            return _ask_for_token()
        return None

    def is_token(self, offered: bytes) -> bool:
        # Even the right token is refused meanwhile, or guessing could go on.
        if seconds := self._throttle.wait(request.remote_addr):
            # Refusing waits for nothing, so a flood on one connection would keep the process to itself.
            time.sleep(0)
            raise TooManyRequests(f"too many wrong tokens; try again in {seconds} s", retry_after=seconds)
        if hmac.compare_digest(offered, self._token):
            return True
        self._throttle.note_failure(request.remote_addr)
        counters.count("admin_failures")
        log("admin", result="wrong_token", client=request.remote_addr)
        return False

    def start_session(self, response: Response) -> Response:
        # TLS ends at a proxy, so only the browser knows whether it is in use.
        is_secure = request.is_secure or (request.origin or "").startswith("https:")
        cookie = self._signer.sign(secrets.token_urlsafe(24)).decode()
        response.set_cookie(COOKIE, cookie, SESSION_SECONDS, secure=is_secure, httponly=True, samesite="Lax")
        return response

    def _session(self) -> str | None:
        """The cookie's random part, which forms must repeat."""
        try:
            return self._signer.unsign(request.cookies.get(COOKIE, ""), SESSION_SECONDS).decode()
        except BadSignature:
            return None


def _is_cross_site() -> bool:
    return request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")


def _ask_for_token() -> Response:
    time.sleep(0)
    if not request.path.startswith("/inbox"):
        raise _unauthorized("send the admin token as `Authorization: Bearer …`")
    wanted = request.full_path.removesuffix("?") if request.method == "GET" else None
    return redirect(url_for("dashboard.login", next=wanted if wanted != "/inbox" else None), 303)


def _unauthorized(message: str) -> Unauthorized:
    return Unauthorized(message, www_authenticate=WWWAuthenticate("bearer"))


def within_dashboard(target: str | None) -> str:
    """Where a form may send the browser on to. Never another site."""
    if target and target.startswith("/inbox") and target.isprintable() and not urlsplit(target).netloc:
        return request.script_root + target
    return url_for("dashboard.overview")
