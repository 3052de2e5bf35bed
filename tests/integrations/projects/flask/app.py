"""A Flask-SQLAlchemy application whose handler does what each event's ID names."""

import asyncio
import os
import signal
import time
from contextlib import suppress

from flask import Flask, current_app, g
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import event as events
from sqlalchemy import exc, orm, text

db = SQLAlchemy()


class Effect(db.Model):
    __tablename__ = "effects"
    event_id = db.Column(db.Text, primary_key=True)
    handler = db.Column(db.Text, primary_key=True)
    note = db.Column(db.Text)


class Audit(db.Model):
    __bind_key__ = "audit"
    id = db.Column(db.Integer, primary_key=True)


def create_app():
    app = Flask(__name__)
    app.config["SQLALCHEMY_DATABASE_URI"] = os.environ["APP_DATABASE"]
    app.config["SQLALCHEMY_BINDS"] = {"audit": f"sqlite:///{os.getcwd()}/audit.db"}
    db.init_app(app)
    with app.app_context():
        if db.engine.name == "postgresql":
            events.listen(
                db.engine, "connect", lambda driver, _: driver.cursor().execute("SET work_mem = 4321")
            )
        # Leaves a connection in the pool, from before any handler.
        db.create_all()
        db.session.execute(text("CREATE UNIQUE INDEX IF NOT EXISTS once ON effects (event_id, handler)"))
        db.session.commit()
    return app


def handle(event, session):
    return globals()[event.id](event, session)


def add(event, name, note=None):
    db.session.add(Effect(event_id=event.id, handler=name, note=note))


def insert(connection, event, name):
    connection.execute(Effect.__table__.insert().values(event_id=event.id, handler=name))


def fail_once(event):
    assert event.attempt > 1


def commits(event, session):
    add(event, "a")
    db.session.commit()
    add(event, "b")
    db.session.commit()
    fail_once(event)


def never_commits(event, session):
    add(event, "a")
    assert Effect.query.filter_by(event_id=event.id).count() == 1
    add(event, "b")


def both_sessions(event, session):
    add(event, "a", "")
    db.session.commit()
    session.get(Effect, (event.id, "a")).note += "x"
    Effect.query.filter_by(event_id=event.id).one().note += "x"
    session.execute(text("UPDATE effects SET handler = note WHERE event_id = :id"), {"id": event.id})


def recovers(event, session):
    add(event, "a")
    db.session.commit()
    try:
        add(event, "undone")
        insert(db.session, event, "a")
    except exc.IntegrityError:
        db.session.rollback()
    add(event, "b")


def rolls_back(event, session):
    add(event, "a")
    db.session.commit()
    add(event, "undone")
    db.session.flush()
    db.session.rollback()


def nests(event, session):
    add(event, "a")
    with suppress(ValueError), db.session.begin_nested():
        insert(db.session, event, "undone")
        raise ValueError
    db.session.commit()


def uses_the_engine(event, session):
    insert(db.session, event, "a")
    with db.engine.begin() as connection:
        insert(connection, event, "b")
    with db.engine.connect() as connection:
        connection.execute(text("SELECT 1"))
        insert(db.session, event, "c")
    with db.engine.connect() as connection:
        insert(connection, event, "undone")
    with db.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        insert(connection, event, "d")
    with orm.Session(db.engine) as own, own.begin():
        insert(own, event, "e")
    fail_once(event)


def pushes_a_context(event, session):
    insert(db.session, event, "a")
    with current_app.app_context():
        add(event, "b")
        db.session.commit()
        assert Effect.query.filter_by(event_id=event.id).count() == 2
    fail_once(event)


def removes_its_session(event, session):
    add(event, "a")
    db.session.remove()
    add(event, "b")
    fail_once(event)


def commits_often(event, session):
    for _ in range(3000):
        db.session.execute(text("UPDATE effects SET note = note WHERE false"))
        db.session.commit()
    add(event, "a")


def has_a_context_of_its_own(event, session):
    assert "seen" not in g
    g.seen = True
    if db.engine.name == "postgresql":
        assert db.session.scalar(text("SHOW work_mem")) == "4321kB"
        db.session.execute(text("SET work_mem = 99"))
    add(event, "a")
    fail_once(event)


def streams(event, session):
    add(event, "a")
    assert len(list(Effect.query.filter_by(event_id=event.id).yield_per(1))) == 1


async def is_async(event, session):
    add(event, "a")
    db.session.commit()
    await asyncio.sleep(0.01)
    add(event, "b")
    fail_once(event)


def dies(event, session):
    add(event, "a")
    db.session.commit()
    if not os.path.exists("died"):
        os.mkdir("died")
        os.kill(os.getpid(), signal.SIGKILL)


def overruns(event, session):
    add(event, "a")
    db.session.commit()
    time.sleep(600)


def overruns_in_sql(event, session):
    add(event, "a")
    db.session.commit()
    db.session.execute(
        text("WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT max(x) FROM n")
    )


def sends_commit(event, session):
    insert(db.session, event, "a")
    db.session.execute(text("COMMIT"))


def hides_a_failed_flush(event, session):
    insert(db.session, event, "a")
    add(event, "a")
    with suppress(exc.IntegrityError):
        db.session.flush()


def would_undo_anothers_commit(event, session):
    insert(db.session, event, "a")
    with db.engine.begin() as connection:
        insert(connection, event, "b")
    db.session.rollback()


def loses_anothers_commit_in_a_block(event, session):
    with suppress(ValueError), db.session.begin_nested():
        insert(db.session, event, "a")
        with db.engine.begin() as connection:
            insert(connection, event, "b")
        raise ValueError


async def leaves_a_task_running(event, session):
    async def credit():
        await asyncio.sleep(0.2)
        with current_app.app_context():
            add(event, f"at {event.attempt}")
            db.session.commit()

    async def fail():
        fail_once(event)

    await asyncio.gather(credit(), fail())


async def writes_from_threads(event, session):
    def write(name):
        with current_app.app_context():
            for _ in range(15):
                db.session.execute(text("UPDATE effects SET note = note WHERE false"))
                db.session.commit()
            add(event, name)
            db.session.commit()

    await asyncio.gather(*(asyncio.to_thread(write, name) for name in "abc"))
    fail_once(event)


def keeps_a_session(event, session, kept=[]):  # noqa: B006
    kept.append(kept[0] if kept else orm.Session(db.engine))
    kept[0].add(Effect(event_id=event.id, handler=f"at {event.attempt}"))
    fail_once(event)
    kept[0].commit()


def abandons_its_work(event, session):
    add(event, "a")
    db.session.commit()
    with suppress(ValueError), db.session():
        insert(db.session, event, "undone")
        raise ValueError


def serves_two_tenants(event, session):
    if db.engine.name == "postgresql":
        choose = text("SELECT set_config('app.tenant', :name, true)")
        db.session.execute(choose, {"name": "outer"})
        with current_app.app_context():
            db.session.execute(choose, {"name": "inner"})
            db.session.commit()
        assert db.session.scalar(text("SHOW app.tenant")) == "outer"
    add(event, "a")


def uses_another_bind(event, session):
    db.session.add(Audit())
    db.session.commit()
    add(event, str(Audit.query.count()))
    fail_once(event)
