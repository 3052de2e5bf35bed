"""Amounts as people say them."""

_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def duration(seconds: float) -> str:
    for size, unit in _UNITS:
        if seconds >= size:
            return f"{round(seconds, 1):g} s" if seconds < 10 else f"{int(seconds // size)} {unit}"
    return f"{round(seconds * 1000, 1 if seconds < 0.01 else None):g} ms"
