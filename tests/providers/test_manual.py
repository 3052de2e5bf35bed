"""docs/providers.md is true of the code."""

import re
import textwrap
import time
from pathlib import Path

import pytest

from tests.providers.rig import deliver, posted, serving
from tests.support.sender import SECRET, sign
from webhook_inbox.providers.profile import built_in, built_in_names

PAGE = (Path(__file__).parents[2] / "docs/providers.md").read_text()


def examples(language):
    return [textwrap.dedent(text) for text in re.findall(rf"```{language}\n(.*?) *```", PAGE, re.DOTALL)]


def example(naming):
    [text] = [text for text in examples("toml") if naming in text]
    return text


def variables(text):
    return dict.fromkeys(re.findall(r'env = "(\w+)"', text), SECRET)


@pytest.mark.parametrize("text", examples("toml"), ids=lambda text: text.split()[0])
def test_an_example_loads(load, text):
    env = {name: f"secret-of-{name}" for name in variables(text)}
    assert list(load(text, env).sources) == re.findall(r"\[sources\.(\w+)\]", text)


@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_stripe_walk_through_fulfils(local, capsys):
    config = example("sources.stripe")
    site = local(config=config, hooks=examples("python")[0], env=variables(config))
    command = re.search(r"`flask inbox (send stripe .*?)`", PAGE)[1].split()
    with serving(site.client.application) as url:
        site.cli(*command, "--url", url)
    site.settle()
    assert capsys.readouterr().out.count("fulfilling res_") == 1


@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_provider_of_ones_own_works(local):
    config, now = example("providers.acme"), str(int(time.time()))
    site = local(config=config, env=variables(config))
    body = b'{"id": "e1", "type": "order.paid", "order": {"id": "r1", "status": "paid"}}'
    signature = sign(body, "e1", timestamp=now).headers["X-Webhook-Signature"]
    deliver(site, posted(body, {"Acme-Signature": signature, "Acme-Timestamp": now}), "acme")
    site.settle()
    assert site.state() == "paid"


@pytest.mark.parametrize("name", built_in_names())
def test_each_provider_is_listed_with_its_lifecycles_and_credentials(name):
    profile = built_in(name)
    for word in (name, *profile.credentials):
        assert f"`{word}`" in PAGE
    for key, lifecycle in profile.lifecycles.items():
        paid = lifecycle.states_named("@paid")
        tiers = [
            ", ".join(f"**{each}**" if each in paid else each for each in tier) for tier in lifecycle.tiers
        ]
        assert f"| `{name.partition('-')[0]}` | `{key}` | {' < '.join(tiers)} |" in PAGE
