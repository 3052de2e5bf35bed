"""The handler does what each event's ID names."""

import asyncio
import os
import signal
import time
from contextlib import suppress

from django.db import DatabaseError, close_old_connections, connection, connections, transaction
from django.utils import timezone
from sqlalchemy import text

from app.models import Effect

# Leaves a connection open, from before any handler.
Effect.objects.count()


def handle(event, session):
    return globals()[event.id](event, session)


def add(event, name):
    Effect.objects.create(event_id=event.id, handler=name, note="")


def fail_once(event):
    assert event.attempt > 1


def fail_in_sql():
    connection.cursor().execute("INSERT INTO nowhere VALUES (1)")


def commits(event, session):
    with transaction.atomic(durable=True):
        add(event, "a")
    transaction.set_autocommit(False)
    add(event, "b")
    transaction.commit()
    transaction.set_autocommit(True)
    fail_once(event)


def never_commits(event, session):
    add(event, "a")
    Effect.objects.select_for_update().get(event_id=event.id)
    Effect.objects.get_or_create(event_id=event.id, handler="b")


def both_sessions(event, session):
    add(event, "a")
    session.execute(text("UPDATE effects SET note = 'x' WHERE event_id = :id"), {"id": event.id})
    mine = Effect.objects.filter(event_id=event.id)
    mine.update(handler=mine.get().note + "x")
    if connection.vendor == "postgresql":
        document, moment = session.execute(text("""SELECT jsonb '{"a": 1}', to_timestamp(0)""")).one()
        assert (document, moment.timestamp()) == ({"a": 1}, 0)


def recovers(event, session):
    add(event, "a")
    with suppress(DatabaseError), transaction.atomic():
        add(event, "undone")
        fail_in_sql()
    add(event, "b")


def nests(event, session):
    add(event, "a")
    with suppress(ValueError), session.begin_nested():
        add(event, "undone")
        transaction.on_commit(lambda: add(event, "called back"))
        raise ValueError


def rolls_back(event, session):
    add(event, "a")
    with transaction.atomic():
        add(event, "undone")
        transaction.set_rollback(True)


def calls_back(event, session):
    def after():
        # In a connection of its own, which sees only what has been committed.
        with connection.cursor() as cursor:
            cursor.execute("SELECT status FROM webhook_inbox WHERE event_id = %s", [event.id])
            add(event, f"{cursor.fetchone()[0]} at {event.attempt}")

    transaction.on_commit(lambda: 1 / 0)
    with transaction.atomic():
        transaction.on_commit(after)
    with suppress(ValueError), transaction.atomic():
        transaction.on_commit(lambda: add(event, "undone"))
        raise ValueError
    fail_once(event)


def closes_its_connection(event, session):
    add(event, "a")
    close_old_connections()
    connections.close_all()
    add(event, "b")
    fail_once(event)


def has_a_context_of_its_own(event, session):
    assert timezone.get_current_timezone_name() == "Asia/Jakarta"
    timezone.activate("Asia/Tokyo")
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SHOW TIME ZONE")
            assert cursor.fetchone() == ("Asia/Jakarta",)
            cursor.execute("SHOW statement_timeout")
            assert cursor.fetchone() == ("9876ms",)
            cursor.execute("SET TIME ZONE 'UTC'")
        assert connection.ops.compose_sql("SELECT %s", ["a"]).startswith("SELECT 'a'")
    add(event, "a")
    fail_once(event)


def streams(event, session):
    add(event, "a")
    assert len(list(Effect.objects.filter(event_id=event.id).select_for_update().iterator())) == 1


async def is_async(event, session):
    await Effect.objects.acreate(event_id=event.id, handler="a")
    await asyncio.sleep(0.01)
    session.execute(text("INSERT INTO effects VALUES (:id, 'b', '')"), {"id": event.id})
    if event.attempt == 1:
        event.retry()


def dies(event, session):
    add(event, "a")
    if not os.path.exists("died"):
        os.mkdir("died")
        os.kill(os.getpid(), signal.SIGKILL)


def overruns(event, session):
    add(event, "a")
    time.sleep(600)


async def overruns_while_async(event, session):
    await Effect.objects.acreate(event_id=event.id, handler="a")
    await asyncio.sleep(600)


def overruns_in_sql(event, session):
    add(event, "a")
    connection.cursor().execute(
        "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT max(x) FROM n"
    )


async def leaves_a_task_running(event, session):
    async def credit():
        await asyncio.sleep(0.2)
        await Effect.objects.acreate(event_id=event.id, handler=f"at {event.attempt}")

    async def fail():
        fail_once(event)

    await asyncio.gather(credit(), fail())


async def writes_from_threads(event, session):
    await asyncio.to_thread(add, event, "a")


def sends_commit(event, session):
    add(event, "a")
    connection.cursor().execute("COMMIT")


def hides_a_failed_save(event, session):
    add(event, "a")
    with suppress(DatabaseError):
        Effect.objects.create(event_id=event.id, handler="a")


def rolls_everything_back(event, session):
    add(event, "a")
    transaction.rollback()
