from sqlalchemy import Integer, LargeBinary, Text, column, select
from sqlalchemy.engine.interfaces import CacheStats

from webhook_inbox.storage.sql import json_rows, rows


def test_sqlalchemy_compiles_a_statement_once_for_each_shape_of_row(local):
    """This rests on how it makes a TextClause's cache key."""
    with local().inbox.database.connect() as connection:

        def run(name, kind):
            statement = select(json_rows(column(name, kind)))
            result = connection.execute(statement, rows([{"a": "YQ==", "b": 1}]))
            return result.scalar_one(), result.context.cache_hit == CacheStats.CACHE_HIT

        assert run("a", Text) == ("YQ==", False)
        assert run("a", LargeBinary) == (b"a", False)
        assert run("b", Integer) == (1, False)
        assert run("a", Text) == ("YQ==", True)
