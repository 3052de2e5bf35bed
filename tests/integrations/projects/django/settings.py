import os
import sys

from sqlalchemy import make_url

_url = make_url(os.environ["APP_DATABASE"])
if _url.drivername.endswith("psycopg2"):
    # Django takes psycopg 3 if it can import it.
    sys.modules["psycopg"] = None

INSTALLED_APPS = ["app"]
# With naive times, Django's driver relabels those that it reads.
USE_TZ = False
TIME_ZONE = "Asia/Jakarta"
DATABASES = {
    "default": {
        "ENGINE": f"django.db.backends.{'sqlite3' if _url.host is None else 'postgresql'}",
        "NAME": _url.database,
        "USER": _url.username,
        "HOST": _url.host or "",
        "PORT": _url.port,
        "CONN_MAX_AGE": 600,
        "OPTIONS": {"options": "-c statement_timeout=9876"} if _url.host else {},
    }
}
