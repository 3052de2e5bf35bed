"""A destination that takes 100 ms over each request: `python slow_service.py PORT`."""

import asyncio
import sys

from aiohttp import web


async def receive(request):
    await request.read()
    await asyncio.sleep(0.1)
    return web.Response()


application = web.Application()
application.router.add_post("/", receive)
web.run_app(application, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, backlog=1024)
