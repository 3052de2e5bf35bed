"""JSON in and out, with large integers and decimal amounts kept exact."""

import json
import pickle
import re
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Any

import simplejson

MAX_NESTING = 100

_LEAP_SECOND = re.compile(r"(?<=\d\d:\d\d):60(\.\d+)?")
# Senders write the calendar's ends for "never". PostgreSQL hands times back in its own zone, where
# those would fall off the calendar.
_EARLIEST = datetime(1, 1, 2, tzinfo=UTC)
_LATEST = datetime(9999, 12, 30, tzinfo=UTC)


# NaN and Infinity aren't JSON, but some senders write them: they are kept as text.
_shared_decoder: Any = cache(lambda: json.JSONDecoder(parse_float=Decimal, parse_constant=str))


class Malformed(ValueError):
    """A document or one of its fields can't be read. The message never quotes the document."""


def parse_json(data: bytes | str) -> Any:
    try:
        document = json.loads(data, cls=_shared_decoder)
    except json.JSONDecodeError as error:
        raise Malformed(f"not valid JSON: {error}") from None
    except UnicodeDecodeError as error:
        raise Malformed(f"not valid UTF-8 at byte {error.start}") from None
    except (ValueError, ArithmeticError):
        raise Malformed("JSON with a number too large to read") from None
    except RecursionError:
        raise Malformed(_TOO_DEEP) from None
    # Each level takes two characters, and most documents have few brackets in all.
    brackets = data.count(b"{") + data.count(b"[") if isinstance(data, bytes) else len(data) // 2
    if brackets > MAX_NESTING and _is_too_deep(document):
        raise Malformed(_TOO_DEEP)
    return document


_CONTAINERS = {dict, list}
_TOO_DEEP = f"JSON nested deeper than {MAX_NESTING} levels"


def _is_too_deep(document: Any) -> bool:
    level: list[Any] = [[document]]
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in _CONTAINERS
        ]
    return bool(level)


def copy_json(document: Any) -> Any:
    """A deep copy of a parsed document, made several times quicker than by `copy.deepcopy`."""
    return pickle.loads(pickle.dumps(document))


def dump_json(value: Any, indent: int | None = None) -> str:
    """ASCII-only JSON, so it is safe on a terminal and holds any string, lone surrogates included."""
    return simplejson.dumps(
        value,
        indent=indent,
        separators=(",", ": " if indent else ":"),
        default=lambda moment: moment.isoformat().replace("+00:00", "Z"),
    )


def parse_time(value: Any) -> datetime | None:
    """An RFC 3339 time, or Unix seconds, in UTC. A time without an offset is taken as UTC."""
    if value is None or value == "":
        return None
    try:
        if isinstance(value, str) and not value.replace(".", "", 1).isdigit():
            text = _LEAP_SECOND.sub(":59.999999", value.upper().removesuffix(" UTC"))
            moment = datetime.fromisoformat(text)
            moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
            return min(max(moment, _EARLIEST), _LATEST)
        if not isinstance(value, bool):
            seconds = float(value)
            # As seconds, this would be after the year 5000; some senders count milliseconds.
            moment = datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, UTC)
            return min(max(moment, _EARLIEST), _LATEST)
    except (ValueError, TypeError, OverflowError, OSError):
        pass
    raise Malformed("is not an RFC 3339 time or Unix seconds")
