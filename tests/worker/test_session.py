"""A handler's writes, the transition and the "done" mark commit together, whatever it does to its session."""

import pytest

from tests.support.site import PAY
from tests.worker.scripted import acting, attempts, calls, handler, hooks, ran, results, send_each, warm_up

HIDES_AN_ERROR = """
    try:
        session.execute(text("INSERT INTO nowhere VALUES (1)"))
    except Exception:
        pass
"""


@pytest.fixture(params=["alone", "shared"])
def among_neighbours(request, local):
    """Runs the code for the middle one of three events, and checks that the other two come to no harm."""

    def run(after="pass", **options):
        site = local(**acting(after, **options))
        if request.param == "shared":
            warm_up(site)
        send_each(site, "a", "odd", "z")
        site.settle()
        assert [results(site, each) for each in "az"] == [["processed"]] * 2
        assert [each for each in ran(site) if each != "odd"] == ["a", "z"]
        return site

    return run


def assert_rolled_back(site):
    assert site.event("odd").status == "failed"
    assert "odd" not in dict(site.effects())
    assert site.state("r-odd") is None


def assert_done(site):
    assert site.event("odd").status == "processed"
    assert ran(site).count("odd") == 1
    assert site.state("r-odd") == "paid"


@pytest.mark.parametrize("error", ["ValueError('no')", "SystemExit(1)", "KeyboardInterrupt"])
def test_a_handler_fails_after_writing(among_neighbours, error):
    site = among_neighbours(f"if event.attempt == 1: raise {error}")
    assert_rolled_back(site)
    site.make_due()
    site.settle()
    assert_done(site)
    assert calls(site) == ["a", "odd", "z", "odd"]


def test_the_insert_fails(local):
    site = local(**acting())
    site.sql("ALTER TABLE webhook_outbox RENAME TO away")
    assert site.send("a") == 503
    site.sql("ALTER TABLE away RENAME TO webhook_outbox")
    assert site.sql("SELECT id FROM webhook_events UNION SELECT id FROM webhook_deliveries") == []
    assert site.send("a") == 202
    site.settle()
    assert ran(site) == ["a"]


def test_a_later_handlers_failure_undoes_an_earlier_ones_writes(local):
    site = local(config=PAY + handler("ledger") + handler(), hooks=hooks("raise ValueError"))
    send_each(site, "odd")
    site.settle()
    assert_rolled_back(site)


@pytest.mark.parametrize(
    "commit",
    [
        "session.commit()",
        "session.connection().commit()",
        "session.connection().connection.commit()",
        "session.execute(text('COMMIT'))",
        "session.execute(text('/* so */ end'))",
        "session.connection().connection.cursor().execute('COMMIT')",
        "session.close()",
    ],
)
def test_a_handler_commits_and_then_raises(among_neighbours, commit):
    site = among_neighbours(f"{commit}; write(event, session); raise ValueError")
    assert_rolled_back(site)
    assert calls(site) == ["a", "odd", "z"]


def test_a_handler_hides_its_own_sql_error(among_neighbours):
    site = among_neighbours(HIDES_AN_ERROR)
    # PostgreSQL gives up the transaction over an error; SQLite, only the statement.
    if site.is_sqlite:
        assert_done(site)
    else:
        assert_rolled_back(site)
        assert "begin_nested" in attempts(site, "odd")[0][1]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_handler_hides_an_error_that_ended_the_transaction(among_neighbours):
    site = among_neighbours("""
        session.execute(text("CREATE TABLE strict (x NOT NULL ON CONFLICT ROLLBACK)"))
        try:
            session.execute(text("INSERT INTO strict VALUES (NULL)"))
        except Exception:
            write(event, session, "afterwards")
    """)
    assert_rolled_back(site)


@pytest.mark.parametrize(
    "ending",
    [
        "session.rollback()",
        "session.rollback(); write(event, session)",
        "session.connection().rollback()",
        "session.connection().connection.rollback()",
        "session.execute(text('ROLLBACK'))",
        "session.connection().close()",
        "session.connection().invalidate()",
        "session.connection().connection.dbapi_connection.close()",
    ],
)
def test_a_handler_that_ends_the_transaction_fails(among_neighbours, ending):
    assert_rolled_back(among_neighbours(ending))


@pytest.mark.parametrize(
    "code",
    [
        "session.commit()",
        "session.commit(); session.execute(text('SELECT 1'))",
        "with session: session.execute(text(\"SELECT CASE WHEN true THEN '; commit' END\"))",
        """
        try:
            with session.begin_nested():
                write(event, session)
                session.execute(text("INSERT INTO nowhere VALUES (1)"))
        except Exception:
            pass
        """,
    ],
)
def test_harmless_habits_work(among_neighbours, code):
    assert_done(among_neighbours(code))


@pytest.mark.parametrize("opening", ["session.begin()", "session.begin_nested()"])
def test_a_handler_may_open_with_a_block_of_its_own(among_neighbours, opening):
    site = among_neighbours(before=f"with {opening}: write(event, session, 'inner')")
    assert_done(site)
    assert ran(site, "inner") == ["odd"]


def test_what_the_orm_has_pending_is_saved(among_neighbours):
    site = among_neighbours("""
        from sqlalchemy import Column, Text, orm
        class Effect(orm.declarative_base()):
            __tablename__ = "effects"
            event_id = Column(Text, primary_key=True)
            handler = Column(Text)
        session.add(Effect(event_id=event.id, handler="orm"))
    """)
    assert ran(site, "orm") == ["odd"]


def test_a_constraint_that_fails_only_at_the_commit(among_neighbours):
    site = among_neighbours("""
        parent = "parent int REFERENCES parts DEFERRABLE INITIALLY DEFERRED"
        session.execute(text(f"CREATE TABLE parts (id int PRIMARY KEY, {parent})"))
        session.execute(text("INSERT INTO parts VALUES (1, 2)"))
    """)
    assert_rolled_back(site)


@pytest.mark.parametrize("backend", ["postgresql"])
@pytest.mark.parametrize("setting", ["SET LOCAL search_path = nowhere", "SET search_path = nowhere"])
def test_a_handlers_settings_end_with_it(among_neighbours, setting):
    site = among_neighbours(f"session.execute(text('{setting}'))")
    assert site.event("odd").status in ("processed", "failed")
    assert ("odd" in ran(site)) == (site.event("odd").status == "processed")


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_handlers_statements_are_planned_as_usual(among_neighbours):
    site = among_neighbours("assert session.scalar(text('SHOW enable_seqscan')) == 'on'")
    assert_done(site)


@pytest.mark.parametrize("backend", ["postgresql"])
@pytest.mark.parametrize(
    "deed",
    [
        "from psycopg2.extras import DictCursor; driver.cursor(None, DictCursor).execute('COMMIT')",
        "driver.set_isolation_level(0)",
        "driver.reset()",
        "driver.cursor().execute('SET TRANSACTION READ ONLY')",
    ],
)
def test_the_driver_cannot_end_or_cripple_the_transaction(local, deed):
    site = local(**acting(f"driver = session.connection().connection.dbapi_connection; {deed}"))
    send_each(site, "odd", "z")
    site.settle()
    assert_rolled_back(site)
    assert results(site, "z") == ["processed"]
