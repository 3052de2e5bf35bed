"""serve, web, relay, worker, migrate and alive."""

import os
import shlex
import signal
import socket
import sys
from pathlib import Path

import click
from click.decorators import pass_meta_key
from sqlalchemy import select

from webhook_inbox.cli.options import pass_inbox
from webhook_inbox.cli.send import DEFAULT_URL
from webhook_inbox.cli.supervisor import STOP_SIGNALS, Supervisor
from webhook_inbox.config.env_file import read_env_file
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.config.starter import write_starter
from webhook_inbox.inbox import Inbox
from webhook_inbox.server.address import Address
from webhook_inbox.storage.sql import after
from webhook_inbox.storage.tables import heartbeats
from webhook_inbox.telemetry.heartbeat import HEARTBEAT_SECONDS
from webhook_inbox.telemetry.log import log, log_to_standard_output


@click.command()
@click.option("--bind", metavar="HOST:PORT", type=Address.parse, default="127.0.0.1:8000", show_default=True)
@click.option(
    "--admin-bind",
    metavar="HOST:PORT",
    type=Address.parse,
    envvar="INBOX_ADMIN_BIND",
    help="Serve the dashboard, the API and the metrics here, and not with the webhooks.",
)
@pass_inbox
def serve(inbox: Inbox, bind: Address, admin_bind: Address | None) -> None:
    """Migrate, then run the web server, the relay and a worker."""
    from webhook_inbox.maintenance.alerts import Alerts
    from webhook_inbox.relay.broker import make_celery, refuse_cluster
    from webhook_inbox.renames import startup
    from webhook_inbox.storage import schema
    from webhook_inbox.worker.handlers import load_handlers

    if admin_bind and admin_bind.port == bind.port:
        raise click.BadParameter("it needs a port other than that of --bind", param_hint="--admin-bind")
    config_path = inbox.environment.config_path
    if not config_path.exists() and not os.environ.get("INBOX_CONFIG"):
        try:
            write_starter(config_path)
        except OSError as error:
            raise ConfigError(
                f"can't write a starter {config_path}: {error.strerror}. Use another folder, or INBOX_CONFIG."
            ) from None
        click.echo(f"Wrote a starter {config_path.name}, and its secrets in .env.", err=True)
    # Before the user's application is loaded, since it may change os.environ.
    environ = os.environ | {"INBOX_ADMIN_BIND": str(admin_bind or "")}
    # A mistake that a child would find stops start-up here, and not in a loop of restarts.
    load_handlers(inbox.config)
    if alerts := inbox.config.settings.alerts:
        Alerts(inbox, alerts)
    if inbox.environment.redis_url:
        refuse_cluster(make_celery(inbox.environment))
    schema.upgrade(inbox.database)
    log_to_standard_output()
    startup.try_to_prepare(inbox.database, inbox.config)
    inbox.database.engine.dispose()
    supervisor = Supervisor(inbox, bind, admin_bind, environ)
    raise SystemExit(supervisor.run(lambda: _greet(inbox, bind, admin_bind or bind)))


def _greet(inbox: Inbox, bind: Address, admin_bind: Address) -> None:
    url = f"http://{bind.from_this_machine}"
    program = Path(sys.argv[0])
    is_on_path = str(program.parent) in os.get_exec_path() or program.suffix == ".py"
    name = "webhook-inbox" if program.name == "webhook-inbox" else "flask"
    command = name if is_on_path else shlex.quote(min(str(program), os.path.relpath(program), key=len))
    command += " inbox" if name == "flask" else ""
    source = next(iter(inbox.config.sources))
    elsewhere = "" if url == DEFAULT_URL else f" --url {url}"
    click.echo(
        f"\nWebhook Inbox is listening at {url}/webhooks/{source}\n"
        f"The dashboard is at http://{admin_bind.from_this_machine}/inbox ({_about_token(inbox)})\n\n"
        "In another terminal, in this folder:\n\n"
        f"  {command} send {source} --resource order-1{elsewhere}\n"
        f"  {command} resource {source} order-1\n\n"
        "Ctrl-C stops it.\n",
        err=True,
    )


def _about_token(inbox: Inbox) -> str:
    if not (token := os.environ.get("INBOX_ADMIN_TOKEN")):
        return "closed until INBOX_ADMIN_TOKEN is set"
    files = (Path(".env"), inbox.environment.config_path.with_name(".env"))
    holders = (os.path.relpath(path) for path in files if token in read_env_file(path, os.environ).values())
    return f"log in with INBOX_ADMIN_TOKEN from {next(holders, 'the environment')}"


# What these two don't know, such as --workers or --concurrency, is for gunicorn or Celery.
_PASSING_ON = {"ignore_unknown_options": True}


@click.command(context_settings=_PASSING_ON)
@click.option("--bind", metavar="HOST:PORT", help="Or unix:PATH.  [default: 127.0.0.1:8000]")
@click.argument("options", metavar="[GUNICORN_OPTIONS]", nargs=-1, type=click.UNPROCESSED)
@pass_meta_key("environ")
def web(environ: dict[str, str], bind: str | None, options: tuple[str, ...]) -> None:
    """Receive deliveries, and serve the dashboard, the API and the metrics, until stopped."""
    command = [sys.executable, "-P", "-m", "webhook_inbox.server.gunicorn_main"]
    command += ["--config", "python:webhook_inbox.server.gunicorn_conf", *options]
    command += ["--bind", bind] if bind else []
    # A new program, since gevent must patch the standard library before the inbox is imported.
    # It gets none of .env's variables, so that a reload reads them anew.
    os.execve(sys.executable, [*command, "webhook_inbox:create_app()"], environ)


@click.command(context_settings=_PASSING_ON)
@click.argument("options", metavar="[CELERY_OPTIONS]", nargs=-1, type=click.UNPROCESSED)
def worker(options: tuple[str, ...]) -> None:
    """Rank events, run their handlers and send forwards, until stopped."""
    from celery.bin.base import CLIContext
    from celery.bin.worker import worker as celery_worker

    from webhook_inbox.server.worker_role import create_celery

    # Not through the `celery` command, which would take APP, BROKER_URL and more from the environment.
    context = CLIContext(create_celery(), no_color=False, workdir=None, quiet=True)
    celery_worker.main(options, "webhook-inbox worker", obj=context)


@click.command()
@pass_inbox
def relay(inbox: Inbox) -> None:
    """Publish committed events' IDs to Redis, until stopped."""
    from webhook_inbox.relay.broker import make_celery, refuse_cluster
    from webhook_inbox.relay.role import RelayRole

    if not inbox.environment.redis_url:
        raise ConfigError(
            "a relay of its own needs REDIS_URL. Without Redis, `webhook-inbox serve` runs one for you."
        )
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    celery = make_celery(inbox.environment)
    refuse_cluster(celery)
    log_to_standard_output()
    role = RelayRole(inbox, celery)
    log("role", role="relay", state="started")
    signal.sigwait(STOP_SIGNALS)
    role.stop()


@click.command()
@pass_inbox
def migrate(inbox: Inbox) -> None:
    """Create or upgrade the tables."""
    from webhook_inbox.storage import schema

    schema.upgrade(inbox.database)
    click.echo(f"The database {inbox.database.engine.url.database} is up to date.")


@click.command()
@click.argument("role", type=click.Choice(["web", "relay", "worker"]))
@pass_inbox
def alive(inbox: Inbox, role: str) -> None:
    """Exit 0 if ROLE is running on this host and reaches the database. For a container's health check."""
    seconds = 4 * HEARTBEAT_SECONDS
    beats = select(heartbeats).where(
        heartbeats.c.role == role,
        heartbeats.c.process.startswith(f"{socket.gethostname()}:", autoescape=True),
        heartbeats.c.seen_at > after(-seconds),
    )
    with inbox.database.connect() as connection:
        if connection.execute(beats).first() is None:
            raise click.ClickException(f"no {role} on this host has reported in the last {seconds} s")


COMMANDS = (serve, web, relay, worker, migrate, alive)
