"""Ways to prove a delivery authentic. `template.py` serves most providers; each other module, an odd one."""

from importlib import import_module

from webhook_inbox.providers.schemes.scheme import Scheme, Setup


def make_scheme(setup: Setup) -> Scheme:
    # Imported on use, since some load libraries that most sources never need.
    scheme: type[Scheme] = import_module(f"{__name__}.{setup.profile.scheme}").SCHEME
    return scheme(setup)
