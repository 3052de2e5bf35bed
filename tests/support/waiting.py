import random
import socket
import time

_ports = random.SystemRandom()


def wait_until(condition, seconds=60, message=None):
    """Returns the condition's first true value. The limit only ends a test that has failed already."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still not so after {seconds} s: {message() if message else condition}")
        time.sleep(0.03)
    return value


def free_port():
    """Below the range that the kernel hands out, so that no client takes it while its server is down."""
    while True:
        port = _ports.randrange(15000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
