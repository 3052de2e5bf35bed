"""The plain design on our stack: the ORM, a commit per request, a polling relay, a task per event.

It makes the same promises about duplicates and order. It keeps no attempts, metrics or leases.
"""

import hmac
import json
import os
import sys
import time
from datetime import UTC, datetime

from celery import Celery
from flask import Flask, request
from sqlalchemy import ForeignKey, create_engine, select, text
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship, sessionmaker

RANKS = ["draft", "open", "accepted", "canceled"]
SECRET = os.environ["PAY_SECRET"].encode()
INSERT_EFFECT = text("INSERT INTO effects (event_id, note) VALUES (:id, :state)")

engine = create_engine(os.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg2:"))
Session = sessionmaker(engine, expire_on_commit=False)
app = Flask(__name__)
celery = Celery("plain", broker=os.environ["REDIS_URL"])
celery.conf.update(task_ignore_result=True, task_acks_late=True)


class Base(DeclarativeBase):
    pass


class Event(Base):
    __tablename__ = "events"
    id: Mapped[int] = mapped_column(primary_key=True)
    event_id: Mapped[str] = mapped_column(unique=True)
    event_type: Mapped[str]
    resource_id: Mapped[str] = mapped_column(index=True)
    body: Mapped[bytes]
    received_at: Mapped[datetime]
    processed_at: Mapped[datetime | None]


class Outbox(Base):
    __tablename__ = "outbox"
    event_id: Mapped[int] = mapped_column(ForeignKey(Event.id), primary_key=True)
    event: Mapped[Event] = relationship()


class Resource(Base):
    __tablename__ = "resources"
    id: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[str]


@app.post("/webhooks/<source>")
def receive(source):
    body = request.get_data()
    parts = dict(part.split("=", 1) for part in request.headers["Stripe-Signature"].split(","))
    expected = hmac.digest(SECRET, parts["t"].encode() + b"." + body, "sha256").hex()
    if not hmac.compare_digest(expected, parts["v1"]) or abs(time.time() - int(parts["t"])) > 300:
        return {"error": "unauthorized"}, 401
    payload = json.loads(body)
    event = Event(
        event_id=payload["id"],
        event_type=payload["type"],
        resource_id=payload["data"]["object"]["id"],
        body=body,
        received_at=datetime.now(UTC),
    )
    try:
        with Session.begin() as session:
            session.add(Outbox(event=event))
    except IntegrityError:
        return {"status": "duplicate"}, 200
    return {"status": "accepted"}, 202


@celery.task(name="process")
def process(row_id):
    with Session.begin() as session:
        event = session.get(Event, row_id, with_for_update=True)
        if event.processed_at:
            return
        state = json.loads(event.body)["data"]["object"]["status"]
        if not (resource := session.get(Resource, event.resource_id, with_for_update=True)):
            session.execute(
                insert(Resource).on_conflict_do_nothing(), {"id": event.resource_id, "state": state}
            )
            resource = session.get(Resource, event.resource_id, with_for_update=True)
        if RANKS.index(state) > RANKS.index(resource.state):
            resource.state = state
        if os.environ.get("WITH_HANDLER"):
            session.execute(INSERT_EFFECT, {"id": event.event_id, "state": resource.state})
        event.processed_at = datetime.now(UTC)


def relay():
    while True:
        with Session.begin() as session:
            due = select(Outbox).order_by(Outbox.event_id).limit(100).with_for_update(skip_locked=True)
            for entry in (entries := session.scalars(due).all()):
                process.delay(entry.event_id)
                session.delete(entry)
        if not entries:
            time.sleep(0.05)


if __name__ == "__main__":
    {"migrate": lambda: Base.metadata.create_all(engine), "relay": relay}[sys.argv[1]]()
