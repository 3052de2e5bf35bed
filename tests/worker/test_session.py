"""A handler's writes, the transition and the "done" mark commit together, whatever it does to its session."""

import pytest

from tests.support.site import PAY
from tests.worker.scripted import acting, attempts, calls, handler, hooks, ran, results, send_each

HIDES_AN_ERROR = """
    try:
        session.execute(text("INSERT INTO nowhere VALUES (1)"))
    except Exception:
        pass
"""


@pytest.fixture
def among_neighbours(local):
    """Runs the code for the middle one of three events, and checks that the other two come to no harm."""

    def run(after="pass", **options):
        site = local(**acting(after, **options))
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
        "session.connection().connection.cursor().connection.commit()",
        "session.connection().connection.cursor().executescript('SELECT 1')",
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
        "with session.get_bind().engine.connect() as other: other.execute(text('SELECT 1'))",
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
@pytest.mark.parametrize(
    "setting",
    [
        "SET LOCAL app.tenant = 7",
        "SET app.tenant = 7",
        "SELECT set_config($$app.tenant$$, $$7$$, false)",
        "SET LOCAL search_path = nowhere",
        "SET search_path = nowhere",
        "SET LOCAL ROLE pg_monitor",
        "SET ROLE pg_monitor",
        "SET SESSION AUTHORIZATION pg_monitor",
        "SET default_transaction_read_only = on",
    ],
)
def test_a_handlers_settings_reach_neither_our_tables_nor_the_next_event(local, setting):
    seen = "concat(current_user, current_setting('search_path'), current_setting('app.tenant', true))"
    config = PAY + handler() + handler("note", events=["payment.settled"])
    note = f'def note(event, session): write(event, session, "saw", session.scalar(text("SELECT {seen}")))'
    site = local(config=config, hooks=hooks(f"session.execute(text('{setting}'))") + note)
    send_each(site, "odd")
    send_each(site, "z", event_type="payment.settled")
    site.settle()
    assert_done(site)
    assert site.sql("SELECT note FROM effects WHERE handler = 'saw'") == [('inbox"$user", public',)]


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_deferred_trigger_sees_its_handlers_settings(local):
    site = local(**acting("session.execute(text('SET LOCAL app.tenant = 7'))"))
    site.sql("""
        CREATE TABLE tenants (id text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN INSERT INTO tenants VALUES (current_setting('app.tenant')); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER late AFTER INSERT ON effects INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION note()
    """)
    send_each(site, "odd")
    site.settle()
    assert site.sql("SELECT id FROM tenants") == [("7",)]


@pytest.mark.parametrize("backend", ["postgresql"])
@pytest.mark.parametrize(
    "code",
    [
        "assert session.scalars(text('SELECT 9').execution_options(yield_per=2)).all() == [9]",
        """
        from psycopg2 import extras, sql
        query = sql.SQL("INSERT INTO {} (event_id) VALUES %s").format(sql.Identifier("effects"))
        extras.execute_values(session.connection().connection.cursor(), query, [("m",), ("n",)])
        """,
    ],
)
def test_the_drivers_own_features_work(among_neighbours, code):
    assert_done(among_neighbours(code))


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_worker_goes_on_when_its_connection_is_replaced_between_events(local):
    site = local(**acting())
    send_each(site, "a")
    site.settle()
    # As a pooler's next connection would be: without our prepared statements.
    site.worker._transactions._connection.execute("DEALLOCATE ALL")
    send_each(site, "b")
    site.settle()
    site.sql(
        "SELECT pg_terminate_backend(:pid, 9000)",
        pid=site.worker._transactions._connection.driver.info.backend_pid,
    )
    send_each(site, "c")
    site.settle()
    assert [results(site, each) for each in "abc"] == [["processed"]] * 3


@pytest.mark.parametrize("backend", ["postgresql"])
@pytest.mark.parametrize("ending", ["pass", "raise ValueError"])
def test_a_handlers_advisory_lock_ends_with_its_event(local, ending):
    site = local(**acting(f"session.execute(text('SELECT pg_advisory_lock(7)')); {ending}"))
    send_each(site, "odd")
    site.settle()
    assert (calls(site), site.sql("SELECT pg_try_advisory_xact_lock(7)")) == (["odd"], [(True,)])


def test_a_handlers_execution_options_end_with_it(local):
    code = """
        assert not session.connection().get_execution_options()
        session.connection().execution_options(schema_translate_map={None: "tenant"})
    """
    site = local(**acting(code))
    send_each(site, "odd1", "odd2")
    site.settle()
    assert ran(site) == ["odd1", "odd2"]


def test_any_text_survives_the_workers_statements(local):
    site = local(**acting())
    names = ["it's", "back\\slash\\", "\\'); DROP TABLE effects; --", "%s %(x)s $1 :x", 'q"\N{SNOWMAN}']
    for number, name in enumerate(names):
        site.send(f"a{number}", "payment.paid", name)
        site.send(f"b{number}", "payment.pending", name)
    site.settle()
    assert sorted(site.sql("SELECT resource_id, state FROM webhook_resources")) == sorted(
        (n, "paid") for n in names
    )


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
