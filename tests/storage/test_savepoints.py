"""The application's connections commit and roll back in any interleaving, on one real connection."""

import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from webhook_inbox.storage.transactions.savepoints import Savepoints
from webhook_inbox.storage.transactions.statements import Kind, kind_of

STEPS = st.tuples(st.sampled_from("abc"), st.sampled_from(["read", "write", "commit", "rollback"]))


@settings(max_examples=1000)
@given(st.lists(STEPS, max_size=25))
def test_a_rollback_undoes_just_its_own_writes_or_is_refused(steps):
    driver = sqlite3.connect(":memory:", isolation_level=None)
    driver.executescript("CREATE TABLE rows (n); BEGIN")
    savepoints, kept, uncommitted = Savepoints(driver.execute), set(), {name: set() for name in "abc"}
    for number, (name, step) in enumerate(steps):
        if step in ("read", "write"):
            sql = "SELECT n FROM rows" if step == "read" else f"INSERT INTO rows VALUES ({number})"
            assert savepoints.before_statement(name, kind_of(sql), sql, may_roll_back=True)
            driver.execute(sql).fetchall()
            uncommitted[name] |= {number} if step == "write" else set()
            continue
        if step == "commit":
            savepoints.commit(name)
            kept |= uncommitted[name]
        elif not savepoints.rollback(name):
            assert any(other != name for other, _ in steps[min(uncommitted[name]) : number])
            break
        uncommitted[name] = set()
        assert {n for (n,) in driver.execute("SELECT n FROM rows")} == kept.union(*uncommitted.values())
    driver.close()


@pytest.mark.parametrize(
    ("sql", "kind"),
    [
        ("SELECT 1", Kind.READ),
        ('SELECT count(*) AS n \nFROM (SELECT "t".a FROM "t") AS x', Kind.READ),
        ("SELECT a FROM public.t WHERE b IN (1) FOR UPDATE", Kind.READ),
        ("SELECT CASE WHEN a THEN '; commit' END FROM t", Kind.READ),
        ("SELECT add_credits(1)", Kind.WRITE),
        ("SELECT * FROM add_credits (1)", Kind.WRITE),
        ("WITH x AS (DELETE FROM t) SELECT 1", Kind.WRITE),
        ("SET LOCAL app.tenant = 1", Kind.SETTING),
        ("SET LOCAL app.tenant = 1; DELETE FROM t", Kind.WRITE),
        ("ROLLBACK TO SAVEPOINT a", Kind.ROLLBACK_TO),
        ("SELECT 1; commit", Kind.END),
        (b"ROLLBACK", Kind.END),
    ],
)
def test_a_statement_is_known_by_its_text(sql, kind):
    assert kind_of(sql) is kind
