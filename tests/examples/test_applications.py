"""The Flask and Django examples, copied out of the checkout and run on the wheel by their READMEs."""

import hashlib
import hmac
import os
import random
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from dotenv import dotenv_values

from tests.manual.pages import blocks
from tests.support.installing import run
from tests.support.programs import ROOT
from tests.support.shell import Shell


@dataclass(frozen=True)
class Example:
    name: str
    sqlite_file: str
    handler: str
    page: str
    invoices: str
    balance: str
    # The subjects of the mail that its Celery sends for each invoice.
    subjects: tuple

    @property
    def folder(self):
        return ROOT / "examples" / self.name

    @property
    def readme(self):
        return (self.folder / "README.md").read_text()

    @property
    def steps(self):
        names = ("install", "create", "start on sqlite", "send", "own tools", "start on postgresql")
        return dict(zip(names, blocks(self.readme, "sh"), strict=True))


FLASK = Example(
    "flask-saas",
    sqlite_file="instance/saas.db",
    handler="app.hooks:grant",
    page="/accounts/cus_1",
    invoices="SELECT invoice FROM purchase",
    balance="SELECT credits FROM account",
    subjects=("Receipt",),
)
DJANGO = Example(
    "django-shop",
    sqlite_file="shop.db",
    handler="shop.hooks:order",
    page="/customers/cus_1",
    invoices="SELECT invoice FROM shop_order",
    balance="SELECT points FROM shop_customer",
    subjects=("Receipt", "New order"),
)
LEFT_BY_A_RUN = shutil.ignore_patterns(".env", ".venv", "*.db*", "instance", "__pycache__")


@pytest.fixture(scope="module", params=[FLASK, DJANGO], ids=lambda example: example.name)
def example(request):
    return request.param


@pytest.fixture(scope="module")
def requirements(example, install, tmp_path_factory):
    """What it needs beyond the wheel. Kept apart, since other tests show that the wheel needs no more."""
    prefix = tmp_path_factory.mktemp("requirements")
    files = ["--constraint", ROOT / "constraints.txt", "--requirement", example.folder / "requirements.txt"]
    run(install("wheel") / "pip", "install", "--no-compile", "--prefix", prefix, *files)
    yield prefix
    shutil.rmtree(prefix)


@pytest.fixture
def shell(example, requirements, install, database, tmp_path, request):
    """In a copy of the example that has its tables and its customer. Nothing is running yet."""
    folder = shutil.copytree(example.folder, tmp_path / example.name, ignore=LEFT_BY_A_RUN)
    programs, packages = (
        [install("wheel"), requirements / "bin"],
        next(requirements.glob("lib/*/site-packages")),
    )
    url = database or f"sqlite:///{folder / example.sqlite_file}"
    with closing(Shell(folder, programs, url, PYTHONPATH=packages, WRAPPED_HANDLER=example.handler)) as shell:
        pip, _, secrets = example.steps["install"].partition("\n")
        assert pip == "pip install ../.. --requirement requirements.txt"
        shell.type(secrets)
        if database:
            redis = request.getfixturevalue("redis").url.removesuffix("/0")
            (settings,) = blocks(example.readme, "dotenv")
            settings = re.sub(r"postgresql://\S+", database, settings).replace("redis://localhost", redis)
            assert "localhost" not in settings
            shell.add(".env", settings)
        shell.type(example.steps["create"])
        yield shell


def events_of(example, invoice):
    """The bodies of the example's events, for another invoice: finalized, paid and payment_succeeded."""
    texts = [path.read_text() for path in sorted(example.folder.glob("events/*.json"))]
    return [text.replace('"in_1"', f'"{invoice}"').replace("evt_", f"evt_{invoice}_") for text in texts]


def deliver(shell, body):
    secret, now = dotenv_values(shell.folder / ".env")["STRIPE_WEBHOOK_SECRET"], int(time.time())
    digest = hmac.new(secret.encode(), f"{now}.{body}".encode(), hashlib.sha256).hexdigest()
    headers = {"Content-Type": "application/json", "Stripe-Signature": f"t={now},v1={digest}"}
    answer = shell.request("POST", "/webhooks/stripe", body=body, headers=headers)
    assert answer.status in (200, 202), answer.data
    assert answer.headers.getlist("X-Frame-Options") == ["DENY"]


def assert_paid_once(shell, example, invoices):
    """Each is worth 100. With a broker, the mail is sent by the application's worker, and never by ours."""
    shell.settle()
    assert sorted(shell.sql(example.invoices)) == [(invoice,) for invoice in sorted(invoices)]
    assert shell.sql(example.balance) == [(100 * len(invoices),)]
    assert shell.sql("SELECT DISTINCT status FROM webhook_inbox") == [("processed",)]
    assert shell.sql("SELECT DISTINCT state FROM webhook_resources") == [("paid",)]

    def mail(process):
        return sorted(re.findall(rf"({'|'.join(example.subjects)}) for (in_\w+)", process.output))

    ours = sender = shell.process("webhook-inbox worker")
    if shell.engine.name == "postgresql":
        sender = shell.process("celery")
    expected = sorted((subject, invoice) for subject in example.subjects for invoice in invoices)
    shell.wait_until(lambda: len(mail(sender)) >= len(expected))
    assert mail(sender) == expected
    assert sender is ours or mail(ours) == []


def test_its_readme(example, shell, backend):
    shell.start(example.steps[f"start on {backend}"])
    shell.type(example.steps["send"])
    assert_paid_once(shell, example, ["in_1"])
    page, promised = re.search(r"<http://127.0.0.1:8000(\S+)> now says `(.*?)`", example.readme).groups()
    assert promised in shell.request("GET", page).data.decode()
    # Its own form still needs a token, and a delivery a signature.
    assert "CSRF" in shell.request("POST", example.page).data.decode()
    forged = shell.request("POST", "/webhooks/stripe", body=events_of(example, "in_forged")[1])
    assert (forged.status, forged.headers["X-Frame-Options"]) == (401, "DENY")

    migrations = sorted(shell.folder.glob("**/migrations/**/*.py"))
    printed = shell.type(example.steps["own tools"])
    assert re.search(r"1 passed|Ran 1 test", printed)
    assert "No changes detected" in printed
    assert sorted(shell.folder.glob("**/migrations/**/*.py")) == migrations
    assert re.search(r"^pass +transaction", shell.type("webhook-inbox check"), re.M)


def test_each_invoice_is_paid_once_through_duplicates_retries_and_kills(example, shell, backend):
    shutil.copy(Path(__file__).with_name("faults.py"), shell.folder)
    config = shell.folder / "inbox.toml"
    config.write_text(config.read_text().replace(example.handler, "faults:handle"))
    shell.add("inbox.toml", "[retry]\nfirst_delay = 0.1")
    shell.start(example.steps[f"start on {backend}"])

    invoices = [f"in_{kind}{number}" for kind in ("plain", "failing") for number in range(10)]
    bodies = [body for invoice in invoices for body in events_of(example, invoice)] * 2
    random.Random(0).shuffle(bodies)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda body: deliver(shell, body), bodies))
    assert_paid_once(shell, example, invoices)
    retried = {path.name for path in shell.folder.glob("in_failing*")}
    assert retried == {invoice for invoice in invoices if "failing" in invoice}

    worker, hold = shell.process("webhook-inbox worker"), shell.folder / "hold"
    for number in range(2):
        finalized, paid, succeeded = events_of(example, f"in_killed{number}")
        hold.touch()
        deliver(shell, paid)
        pid = int(shell.wait_until(hold.read_text))
        hold.unlink()
        assert shell.sql(example.balance) == [(100 * len(invoices),)]
        if number and backend == "postgresql":
            # The handler's process alone, which Celery replaces.
            os.kill(pid, signal.SIGKILL)
        else:
            worker.kill()
            worker.start()
        for body in (succeeded, finalized, paid):
            deliver(shell, body)
        invoices.append(f"in_killed{number}")
        assert_paid_once(shell, example, invoices)
