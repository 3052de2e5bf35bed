"""How long the web role keeps a connection on which no request is complete."""

import select
import socket
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

from tests.support.site import Deployment
from webhook_inbox.server import gunicorn_conf


def web(stack, folder, *options):
    folder.mkdir()
    site = stack.enter_context(closing(Deployment(folder, None)))
    site.start("web", "--workers", "1", *options)
    return site


def ask(connection):
    connection.request("GET", "/healthz")
    answer = connection.getresponse()
    answer.read()
    return answer.status


def idle_connection(stack, site):
    connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", site.port, timeout=60)))
    site.wait_until(lambda: _connects(connection))
    assert ask(connection) == 200
    return connection


def _connects(connection):
    with suppress(ConnectionRefusedError):
        connection.connect()
        return True


def is_closed(connection):
    return bool(select.select([connection], [], [], 0.2)[0])


def test_idle_connections_outlast_slow_headers_unless_there_is_a_reason(tmp_path):
    """Four servers at once, since each takes over 10 s to show it."""
    assert gunicorn_conf.keepalive > 120
    with ExitStack() as stack:
        usual, stopping = web(stack, tmp_path / "usual"), web(stack, tmp_path / "stopping")
        crowded = web(stack, tmp_path / "crowded", "--worker-connections", "4")
        brief = web(stack, tmp_path / "brief", "--keep-alive", "2")
        kept = idle_connection(stack, usual)
        crowd = [idle_connection(stack, crowded) for _ in range(4)]
        expiring = idle_connection(stack, brief)
        idle_connection(stack, stopping)
        silent, slow = (
            stack.enter_context(socket.create_connection(("127.0.0.1", usual.port))) for _ in range(2)
        )
        stopping.processes["web"].popen.terminate()

        slow.sendall(b"POST /webhooks/pay HTTP/1.1\r\nX-Slow: ")
        usual.wait_until(lambda: is_closed(slow) or slow.sendall(b"x"), 30)
        usual.wait_until(lambda: all(map(is_closed, [silent, expiring.sock, crowd[0].sock])), 30)
        assert ask(kept) == 200
        assert stopping.processes["web"].popen.wait(60) == 0
        assert "graceful timeout" not in stopping.logs()
        assert "Traceback" not in usual.logs()
