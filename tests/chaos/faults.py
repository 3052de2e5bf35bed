"""Each fault lasts as long as its `with` block."""

import signal
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def killed(process):
    process.kill()
    yield
    process.start()


@contextmanager
def frozen(process):
    process.freeze()
    try:
        yield
    finally:
        process.thaw()


@contextmanager
def crashed(server):
    server.crash()
    yield
    server.start()


@contextmanager
def children_killed(process):
    """Nothing starts them again but their own parent."""
    for child in process.family()[1:]:
        with suppress(psutil.NoSuchProcess):
            child.send_signal(signal.SIGKILL)
    yield


@contextmanager
def flushed(redis):
    redis.client.flushall()
    yield


@contextmanager
def failing(folder):
    (folder / "failing").touch()
    yield
    (folder / "failing").unlink()


# A target's name, what befalls it, and how.
KINDS = [
    *((role, "SIGKILL", killed) for role in ("web", "relay", "worker", "destination")),
    *((role, "SIGSTOP", frozen) for role in ("web", "relay", "worker", "destination")),
    ("worker", "SIGKILL of its pool", children_killed),
    ("PostgreSQL", "SIGKILL", crashed),
    ("PostgreSQL", "SIGSTOP", lambda server: frozen(server.process)),
    ("Redis", "SIGKILL", crashed),
    ("Redis", "SIGSTOP", lambda server: frozen(server.process)),
    ("Redis", "FLUSHALL", flushed),
    ("destination", "HTTP 500", lambda process: failing(process.log_path.parent)),
]


def plan(count, chance):
    """Rounds of one fault, or of two at once. Every kind comes up before any is repeated."""
    kinds = [kind for _ in range(0, count, len(KINDS)) for kind in chance.sample(KINDS, len(KINDS))]
    rounds = []
    for kind in kinds[:count]:
        if rounds and len(rounds[-1]) == 1 and rounds[-1][0][0] != kind[0] and chance.random() < 0.2:
            rounds[-1].append(kind)
        else:
            rounds.append([kind])
    return rounds
