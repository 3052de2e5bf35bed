"""A Django site with dj-stripe and nothing else. Run as a script, it makes its tables and its endpoint."""

import os
from urllib.parse import urlsplit

from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.urls import include, path

API_KEY = "sk_test_" + "0" * 24
database = urlsplit(os.environ["DATABASE_URL"])

settings.configure(
    SECRET_KEY=os.urandom(32).hex(),
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "djstripe"],
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": database.path[1:],
            "USER": database.username,
            "HOST": database.hostname,
            "PORT": database.port,
            "CONN_MAX_AGE": None,
        }
    },
    STRIPE_TEST_SECRET_KEY=API_KEY,
    # Its own address: a call to the API would fail the run, and not leave the machine.
    STRIPE_API_HOST=os.environ["OWN_URL"],
    DJSTRIPE_FOREIGN_KEY_TO_FIELD="id",
)
app = get_wsgi_application()
urlpatterns = [path("stripe/", include("djstripe.urls", namespace="djstripe"))]

if __name__ == "__main__":
    from djstripe.models import Account, APIKey, WebhookEndpoint

    call_command("migrate", verbosity=0, skip_checks=True)
    account = Account.objects.create(id="acct_bench", livemode=False)
    APIKey.objects.create(secret=API_KEY, type="secret", livemode=False, djstripe_owner_account=account)
    WebhookEndpoint.objects.create(
        id="we_bench",
        livemode=False,
        enabled_events=["*"],
        secret=os.environ["PAY_SECRET"],
        djstripe_uuid=os.environ["ENDPOINT"],
        djstripe_owner_account=account,
    )
