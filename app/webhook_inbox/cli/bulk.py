"""Acting on many things: a preview, a confirmation and a progress bar."""

import sys
from collections.abc import Callable, Iterable, Sequence

import click

from webhook_inbox.operations.wording import counted


def bulk_options(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--yes", "-y", is_flag=True, help="Don't ask before acting on many.")(command)
    return click.option("--dry-run", is_flag=True, help="Only count them.")(command)


def in_bulk(
    verb: str,
    noun: str,
    total: int,
    pages: Iterable[Sequence[int]],
    act: Callable[[Sequence[int]], int],
    *,
    dry_run: bool,
    yes: bool,
) -> None:
    if dry_run or not total:
        click.echo(f"Would {verb} {counted(total, noun)}." if dry_run else f"No {noun}s to {verb}.")
        return
    if not yes:
        click.confirm(f"{verb.capitalize()} {counted(total, noun)}?", abort=True)
    done = 0
    with click.progressbar(length=total, show_pos=True, file=sys.stderr) as progress:
        for page in pages:
            done += act(page)
            progress.update(len(page))
    click.echo(f"{verb.capitalize()}ed {counted(done, noun)}.")
