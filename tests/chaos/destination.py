"""Takes the forwards, badly: `python destination.py PORT SEED`. Each request is a line of `arrivals`."""

import asyncio
import random
import sys
from pathlib import Path

from aiohttp import web

FAILS, HANGS = 0.01, 0.001


def serve(port, chance, arrivals):
    async def receive(request):
        forward, luck = await request.json(), chance.random()
        answer = "hang" if luck < HANGS else "200"
        if luck > 1 - FAILS or Path("failing").exists():
            answer = "500"
        line = f"{forward['resource_id']} {forward['event_id']} {forward['state']} {answer}\n"
        arrivals.write(line.encode())
        if answer == "hang":
            await asyncio.sleep(10)
        return web.Response(status=200 if answer == "200" else 500)

    application = web.Application()
    application.router.add_post("/events", receive)
    web.run_app(application, host="127.0.0.1", port=port, access_log=None, backlog=1024)


if __name__ == "__main__":
    # Unbuffered, so that a line outlives a SIGKILL.
    with open("arrivals", "ab", buffering=0) as file:
        serve(int(sys.argv[1]), random.Random(sys.argv[2]), file)
