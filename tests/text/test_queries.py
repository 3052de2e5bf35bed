"""JMESPath over payloads whose decimals are exact."""

from decimal import Decimal

import jmespath
import pytest
from jmespath.functions import Functions

from webhook_inbox.text.documents import Malformed, parse_json
from webhook_inbox.text.queries import Path

PAYLOAD = parse_json(
    b'{"price": 19.99, "text": "19.99", "all": [{"n": 0.2}, {"n": 0.1}, {"n": 3}], "zero": 0}'
)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("price == `19.99`", True),
        ("price > `19.5`", True),
        ("contains(`[19.99]`, price)", True),
        ("to_number(price)", Decimal("19.99")),
        ("to_number(text) == price", True),
        ("to_number('007')", 7),
        ("to_number('nan')", None),
        ("to_string(price)", "19.99"),
        ("type(price)", "number"),
        ("ceil(price)", 20),
        ("sum(all[].n)", Decimal("3.3")),
        ("avg(all[].n)", Decimal("1.1")),
        ("sort_by(all, &n)[0].n", Decimal("0.1")),
        ("max(all[].n)", 3),
        ("missing.deep || zero || price", 0),
        ("text.deep", None),
    ],
)
def test_an_expression_gives_the_exact_value(expression, value):
    assert Path(expression)(PAYLOAD) == value


def test_the_librarys_private_methods_are_still_those_that_we_override():
    assert Functions()._get_allowed_pytypes(["array-number"]) == (
        ["list", "_Projection"],
        [("float", "int", "long")],
    )
    assert Functions()._convert_to_jmespath_type("float") == "number"


def test_an_expression_that_does_not_fit_does_not_quote_the_payload():
    with pytest.raises(Malformed, match="does not fit") as raised:
        Path("abs(text)")(PAYLOAD)
    assert "19.99" not in str(raised.value)


def test_a_handler_may_use_the_library_with_the_same_expression():
    Path("price == `19.99`")
    assert jmespath.search("price == `19.99`", {"price": 19.99}) is True
