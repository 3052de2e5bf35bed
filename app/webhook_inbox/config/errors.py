from click import ClickException
from pydantic import ValidationError


class ConfigError(ClickException):
    """The configuration can't be used. The message names the key, the cause and the likely fix.

    Any command, `flask db` among them, prints a ClickException without a traceback.
    """


def explain(error: ValidationError) -> str:
    """A line for each mistake. Values aren't quoted, since one may be a misplaced secret."""
    lines = []
    for mistake in error.errors():
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in mistake["loc"])
        cause = _CAUSES.get(mistake["type"], mistake["msg"].removeprefix("Value error, "))
        lines.append(f"{key.lstrip('.').removesuffix('.[key]') or 'top level'}: {cause}")
    return "\n  ".join(lines)


_CAUSES = {
    "missing": "this key is required; add it",
    "model_type": "must be a table",
    "dict_type": "must be a table",
    "list_type": 'must be a list, such as ["…"]',
}
