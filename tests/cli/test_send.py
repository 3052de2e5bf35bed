"""`flask inbox send`, against an inbox that listens on loopback."""

import pytest

from tests.providers.rig import VARIANTS, provider, serving

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


def send(site, *arguments, **options):
    with serving(site.client.application) as url:
        return site.cli("send", "pay", *arguments, "--url", url, **options)


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_signs_for_each_provider_and_names_the_stored_event(local, variant):
    ours = provider(variant)
    site = ours.site(local)
    (site.folder / "private.pem").write_text(ours.private_key or "")
    printed = send(site, *(["--private-key", "private.pem"] if ours.private_key else [])).stdout
    site.settle()
    [(event_id, event_type, status)] = site.sql("SELECT event_id, event_type, status FROM webhook_inbox")
    assert printed.startswith(f"{event_type} {event_id}: 20")
    assert status == ("processed" if ours.source.lifecycles else "ignored")


@pytest.mark.parametrize(
    ("variant", "arguments", "state"),
    [
        ("stripe", ["--type", "checkout.session.completed"], "paid"),
        ("stripe", ["--type", "checkout.session.completed", "--state", "unpaid"], "unpaid"),
        ("stripe", ["--type", "customer.subscription.updated", "--state", "past_due"], "past_due"),
        ("github", ["--type", "workflow_run.in_progress"], "in_progress"),
        ("midtrans", ["--state", "deny"], "deny"),
        ("adyen", ["--type", "CAPTURE"], "CAPTURE"),
        ("twilio", ["--state", "sent"], "sent"),
    ],
)
def test_its_options_shape_the_event(local, variant, arguments, state):
    site = provider(variant).site(local)
    send(site, "--resource", "r1", *arguments)
    site.settle()
    assert site.state() == state


def test_a_file_is_sent_byte_for_byte(local):
    site, body = provider("stripe").site(local), '{"id":  "evt_é"}\r\n'.encode()
    assert "evt_é: 202" in send(site, "-", input=body).stdout
    assert "evt_é: 200" in send(site, "-", input=body).stdout
    assert bytes(site.event("evt_é").raw_payload) == body


@pytest.mark.parametrize(
    ("variant", "arguments", "complaint"),
    [
        ("sendgrid", [], "pass --private-key"),
        ("stripe", ["--key", "2"], "no key '2'"),
        ("adyen", ["-"], "no notificationItems"),
        ("generic", ["-"], '400 {"error":"event_id is missing"}'),
    ],
)
def test_it_fails_with_the_cause(local, variant, arguments, complaint):
    site = provider(variant).site(local)
    done = send(site, *arguments, input="{}", check=False)
    assert done.returncode == 1
    assert complaint in done.stdout + done.stderr
    assert site.statuses() == {}


def test_it_says_so_when_it_has_to_guess_the_state(local):
    site = provider("generic").site(local)
    assert send(site, "--type", "payment.pending").stderr == ""
    assert "with the state paid" in send(site, "--type", "payment.payed").stderr
