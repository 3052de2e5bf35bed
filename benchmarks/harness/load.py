"""Sends prepared requests over many connections, and times each answer."""

import os
import random
import re
import select
import socket
import time
from collections import Counter, deque
from dataclasses import dataclass, field

_LENGTH = re.compile(rb"content-length: *(\d+)")
_PATIENCE = 60


def request(path, body, headers):
    lines = [f"POST {path} HTTP/1.1", "Host: 127.0.0.1", f"Content-Length: {len(body)}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode("latin-1") + body


@dataclass
class Outcome:
    started: float = field(default_factory=time.monotonic)
    seconds: float = 0
    statuses: Counter = field(default_factory=Counter)
    latencies: list = field(default_factory=list)

    @property
    def rate(self):
        return len(self.latencies) / self.seconds

    def expect(self, *statuses):
        """A run counts only if every answer was one of these, or else a 2xx."""
        assert set(self.statuses) <= set(statuses or range(200, 300)), self.statuses
        return self


def run(port, requests, connections=64, rate=None):
    """Closed loop: each connection sends as soon as it has its answer.

    With `rate`, open loop: requests fall due at random moments, and each is timed from its moment, so
    that a slow answer can't hide the wait of those behind it.
    """
    pool, outcome, chance = _Pool(port), Outcome(), random.Random(0)
    due = outcome.started
    # A real sender is on another machine, and doesn't interrupt the server at each write of an answer.
    os.sched_setscheduler(0, os.SCHED_OTHER if rate else os.SCHED_BATCH, os.sched_param(0))
    for each in requests:
        due += chance.expovariate(rate) if rate else 0
        while (is_full := len(pool.busy) >= connections) or time.monotonic() < due:
            pool.collect(outcome, None if is_full else due - time.monotonic())
        pool.send(each, due if rate else time.monotonic())
    while pool.busy:
        pool.collect(outcome, None)
    outcome.seconds = time.monotonic() - outcome.started
    pool.close()
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return outcome


class _Pool:
    def __init__(self, port):
        self._address = "127.0.0.1", port
        self._poll = select.epoll()
        self._idle = deque()
        # By descriptor: the socket, when its request fell due, and the answer so far.
        self.busy = {}

    def send(self, data, due):
        if not self._idle:
            self._idle.append(socket.create_connection(self._address))
            self._idle[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._poll.register(self._idle[0], select.EPOLLIN)
        connection = self._idle.popleft()
        connection.sendall(data)
        self.busy[connection.fileno()] = [connection, due, b""]

    def collect(self, outcome, seconds):
        ready = self._poll.poll(_PATIENCE if seconds is None else max(seconds, 0))
        assert ready or seconds is not None, f"no answer for {_PATIENCE} s"
        for descriptor, _ in ready:
            if descriptor not in self.busy:
                [dropped] = [each for each in self._idle if each.fileno() == descriptor]
                self._idle.remove(dropped)
                dropped.close()
                continue
            connection, due, _ = entry = self.busy[descriptor]
            entry[2] += (received := connection.recv(65536))
            head, ended, body = entry[2].lower().partition(b"\r\n\r\n")
            length = _LENGTH.search(head)
            is_whole = ended and (len(body) >= int(length[1]) if length else head[9:12] == b"204")
            if received and not is_whole:
                continue
            del self.busy[descriptor]
            outcome.statuses[int(head[9:12] or 0)] += 1
            outcome.latencies.append(time.monotonic() - due)
            if received and b"connection: close" not in head:
                self._idle.append(connection)
            else:
                connection.close()

    def close(self):
        for connection in self._idle:
            connection.close()
        self._poll.close()
