"""A Django project with all that might get in a delivery's way. Tests copy it into their folder."""

import os

from sqlalchemy import make_url

_url = make_url(os.environ["HOST_DATABASE"])
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends." + ("postgresql" if _url.host else "sqlite3"),
        "NAME": _url.database,
        "HOST": _url.host or "",
        "PORT": _url.port or "",
        "USER": _url.username or "",
        "ATOMIC_REQUESTS": True,
        # A transaction around our view would then hold the lock that our write needs.
        "OPTIONS": {} if _url.host else {"transaction_mode": "IMMEDIATE"},
    }
}
SECRET_KEY = "host"
ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = "host_urls"
DATA_UPLOAD_MAX_MEMORY_SIZE = 1000
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes"]
SESSION_ENGINE = "django.contrib.sessions.backends.signed_cookies"
MIDDLEWARE = [
    "host.middleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
]


def middleware(get_response):
    def read_the_form_and_mark(request):
        request.POST.get("method")
        response = get_response(request)
        response["X-Host"] = "yes"
        return response

    return read_the_form_and_mark
