"""Waiting in a process that gevent may have patched. In any other process, gevent isn't even imported."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from psycopg2.extensions import get_wait_callback


def time_limit(seconds: float, error: type[Exception]) -> AbstractContextManager[object]:
    """Under gevent, ends a longer wait by raising `error`. A plain thread can't be interrupted."""
    gevent = _patching_gevent()
    return gevent.Timeout(seconds, error) if gevent else nullcontext()


def run_blocking(work: Callable[..., None], *arguments: object) -> None:
    """Runs database work so that a frozen server can't stop the process's other greenlets.

    psycopg2 yields to gevent only through a wait callback, which is process-wide and so isn't ours to
    set in a host application. Without one, the work goes to a real thread.
    """
    if not get_wait_callback() and (gevent := _patching_gevent()):
        gevent.get_hub().threadpool.apply(work, arguments)
    else:
        work(*arguments)


def _patching_gevent() -> Any:
    monkey = sys.modules.get("gevent.monkey")
    return sys.modules["gevent"] if monkey and monkey.is_module_patched("threading") else None
