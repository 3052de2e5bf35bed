"""prune, check and drill."""

from collections.abc import Sequence
from dataclasses import asdict

import click

from webhook_inbox.checks.finding import CheckResult, Finding
from webhook_inbox.cli import output
from webhook_inbox.cli.options import json_option, pass_inbox
from webhook_inbox.inbox import Inbox


@click.command()
@click.option("--dry-run", is_flag=True, help="Count what has expired, and remove nothing.")
@json_option
@pass_inbox
def prune(inbox: Inbox, dry_run: bool, as_json: bool) -> None:
    """Remove what is past its retention. A running relay does this by itself."""
    from webhook_inbox.maintenance import retention

    counts = retention.prune(inbox.database, inbox.config_without_secrets.settings.retention, dry_run=dry_run)
    if as_json:
        return output.print_json(counts)
    column = "expired" if dry_run else "removed"
    return output.print_table([{"kind": kind, column: n} for kind, n in counts.items()], ["kind", column])


@click.command()
@json_option
@pass_inbox
def check(inbox: Inbox, as_json: bool) -> None:
    """Check the configuration, keys, database, broker and clock. Exits 1 if any of them fails."""
    from webhook_inbox.checks.check import examine

    report = examine(inbox)
    if as_json:
        output.print_json({"ok": _all_hold(report.checks), **asdict(report)})
    else:
        _print_findings(report.checks, "check")
        for heading, records in (("What is signed", report.sources), ("Exceptions", report.exceptions)):
            if records:
                output.print_heading(heading)
                worded = [{key: _worded(value) for key, value in each.items()} for each in records]
                output.print_table(worded, list(records[0]))
    _exit_by(report.checks)


@click.command()
@click.argument("source")
@json_option
@pass_inbox
def drill(inbox: Inbox, source: str, as_json: bool) -> None:
    """Try forged, late and repeated deliveries on a throwaway copy of SOURCE. Exits 1 if a control fails."""
    from webhook_inbox.checks.drill.controls import run_drill

    controls = run_drill(inbox, source)
    if as_json:
        output.print_json({"ok": _all_hold(controls), "source": source, "controls": [*map(asdict, controls)]})
    else:
        _print_findings(controls, "control")
    _exit_by(controls)


def _print_findings(findings: Sequence[Finding], noun: str) -> None:
    lines = [{"result": each.result, noun: each.name, "evidence": each.evidence} for each in findings]
    output.print_table(lines, ["result", noun, "evidence"])


def _worded(value: object) -> object:
    return ("yes" if value else "no") if isinstance(value, bool) else value


def _all_hold(findings: Sequence[Finding]) -> bool:
    return all(each.result != CheckResult.FAIL for each in findings)


def _exit_by(findings: Sequence[Finding]) -> None:
    if failed := [each.name for each in findings if each.result == CheckResult.FAIL]:
        raise click.ClickException(f"failed: {'; '.join(dict.fromkeys(failed))}")


COMMANDS = (prune, check, drill)
