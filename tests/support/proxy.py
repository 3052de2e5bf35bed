"""An address on loopback that leads to one server or another, as a database's does in a failover."""

import socket
import threading
from contextlib import suppress

from tests.support.waiting import free_port


class Proxy:
    def __init__(self, target):
        """New connections go to the port `target`, which may be changed."""
        self.target, self.port = target, free_port()
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.target)) as server:
            self._sockets.append(client)
            answers = threading.Thread(target=_copy, args=[server, client], daemon=True)
            answers.start()
            _copy(client, server)
            answers.join()

    def cut(self):
        """Ends the connections that are open."""
        while self._sockets:
            _hang_up(self._sockets.pop())

    def close(self):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()


def _copy(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
