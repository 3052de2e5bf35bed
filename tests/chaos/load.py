"""The run's events, and a sender that retries as a provider does and records every 2xx."""

import asyncio
import itertools
import threading
from collections import Counter

import aiohttp

from tests.chaos.checker import Sent
from tests.support.sender import envelope, sign

_STORIES = [
    ["created", "pending", "paid", "settled"],
    ["created", "pending", "failed", "pending", "paid"],
    ["created", "paid", "paid", "settled", "refunded"],
    ["pending", "failed", "pending", "failed"],
    ["created", "expired"],
]
_QUIRKS = {None: 0.9899, "fails": 0.01, "slow": 0.0001}
_DUPLICATED = 0.1
_CONNECTIONS = 32


def make_events(count, chance):
    def stories():
        for number in itertools.count():
            for second, state in enumerate(chance.choice(_STORIES)):
                [quirk] = chance.choices(list(_QUIRKS), _QUIRKS.values())
                # An ID says nothing about the order.
                yield Sent(f"{chance.getrandbits(64):016x}", f"order-{number}", state, second, quirk)

    return list(itertools.islice(stories(), count))


def make_deliveries(events, chance):
    """Most stay close to their resource's others, to race with them. Some stray across several faults."""
    placed = [
        (place + chance.uniform(0, chance.choice([10, 10, 500, 10_000])), event)
        for place, event in enumerate(events)
        for _ in range(1 + (chance.random() < _DUPLICATED))
    ]
    return [event for _, event in sorted(placed, key=lambda pair: pair[0])]


class Sender:
    def __init__(self, ports, deliveries):
        # An event's ID and the status, for each 2xx.
        self.acknowledgements = []
        self.refusals = Counter()
        # How many of the deliveries may have been started by now.
        self.allowed = 0
        self._urls = itertools.cycle([f"http://127.0.0.1:{port}/webhooks/pay" for port in ports])
        self._deliveries = enumerate(deliveries)
        self._is_closing = False
        self._thread = threading.Thread(target=lambda: asyncio.run(self._send_all()), daemon=True)
        self._thread.start()

    def close(self):
        self._is_closing = True
        self._thread.join()

    async def _send_all(self):
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(5)) as session:
            await asyncio.gather(*(self._send_some(session) for _ in range(_CONNECTIONS)))

    async def _send_some(self, session):
        for place, event in self._deliveries:
            while place >= self.allowed or not await self._post(session, event):
                if self._is_closing:
                    return
                await asyncio.sleep(0.1)

    async def _post(self, session, event):
        body = envelope(
            event.id, f"order.{event.state}", event.resource, event.second, {"quirk": event.quirk}
        )
        try:
            async with session.post(
                next(self._urls), data=body, headers=sign(body, event.id).headers
            ) as reply:
                if 200 <= reply.status < 300:
                    self.acknowledgements.append((event.id, reply.status))
                    await reply.read()
                    return True
                self.refusals[reply.status] += 1
        except (aiohttp.ClientError, TimeoutError):
            self.refusals[None] += 1
        return False
