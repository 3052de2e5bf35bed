"""The one reader of .env files.

A variable comes from the environment, else from ./.env, else from the .env beside inbox.toml.
"""

import io
import itertools
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

import click
from dotenv import dotenv_values, find_dotenv
from dotenv.parser import parse_stream
from dotenv.variables import parse_variables

from webhook_inbox.config.errors import ConfigError

_ASSIGNMENT = re.compile(r"""(?P<blank>\s*)(export\s+)?(?P<name>[^=\s]+)\s*=\s*(?P<single_quote>')?""")
# The `flask` command sets this just before it loads its files.
_FLASK_MARK = "FLASK_RUN_FROM_CLI"


def read_variables() -> dict[str, str]:
    """Changes nothing, so it is safe in a host application's process. Raises ConfigError."""
    variables = dict(os.environ)
    variables = read_env_file(Path(".env"), variables) | variables
    return read_env_file(config_path(variables).with_name(".env"), variables) | variables


def export_variables() -> dict[str, str]:
    """For our own processes, where the user's code reads os.environ. Returns what that held before."""
    _undo_flask_command()
    before = dict(os.environ)
    os.environ.update(read_variables())
    return before


def config_path(variables: Mapping[str, str]) -> Path:
    return Path(variables.get("INBOX_CONFIG") or "inbox.toml").absolute()


def read_env_file(path: Path, known: Mapping[str, str]) -> dict[str, str]:
    """`${NAME}` is looked up in `known`, then in earlier lines. Within single quotes it stays as typed."""
    if os.environ.get("PYTHON_DOTENV_DISABLED", "").lower() in ("1", "true", "t", "yes", "y"):
        return {}
    values: dict[str, str] = {}
    # python-dotenv's own functions would expand single-quoted values too.
    for name, value, (text, line), is_malformed in parse_stream(io.StringIO(_read_text(path))):
        if not (assignment := _ASSIGNMENT.match(text)):
            continue
        if is_malformed:
            line += assignment["blank"].count("\n")
            raise ConfigError(f"{path.absolute()}, line {line}: check the quotes. Write NAME='value'.")
        if name is not None and value is not None:
            if "${" in value and not assignment["single_quote"]:
                value = "".join(part.resolve({**values, **known}) for part in parse_variables(value))
            values[name] = value
    return values


def _read_text(path: Path) -> str:
    not_text = ConfigError(f"{path.absolute()} is not UTF-8 text. Save it as UTF-8.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        # A folder named .env is usually a virtual environment.
        return ""
    except OSError as error:
        raise ConfigError(f"can't read {path.absolute()}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    return text


def _undo_flask_command() -> None:
    """Before our code runs, `flask` loads the nearest .env and .flaskenv, even from a parent folder."""
    context = click.get_current_context(silent=True)
    if context is None or _FLASK_MARK not in os.environ:
        return
    root = context.find_root()
    if not any(option.name == "env_file" for option in root.command.params):
        return
    chosen = root.command.make_parser(root).parse_args(sys.argv[1:])[0].get("env_file")
    chosen = chosen if isinstance(chosen, str) else os.environ.get("FLASK_ENV_FILE")
    paths = (find_dotenv(".flaskenv", usecwd=True), find_dotenv(".env", usecwd=True), chosen)
    loaded = {item for path in paths if path for item in dotenv_values(path).items()}
    # os.environ keeps its order, so whatever was really exported comes before the mark.
    for name in [*itertools.dropwhile(_FLASK_MARK.__ne__, os.environ)]:
        if (name, os.environ[name]) in loaded:
            del os.environ[name]
    if chosen:
        os.environ.update(read_env_file(Path(chosen), os.environ) | dict(os.environ))
