"""Runs a host application on a real server."""

import shutil
from pathlib import Path

from tests.support.processes import Process
from tests.support.site import PAY, Deployment
from tests.support.waiting import is_listening

HERE = Path(__file__).parent
OTHER_SOURCES = """
[sources.form]
provider = "generic-hex"
keys = [{ id = "1", env = "FORM_SECRET" }]

[sources.bound]
provider = "generic-bound"
keys = [{ id = "1", env = "BOUND_SECRET" }]
"""
SECRETS = {"FORM_SECRET": "the-secret-of-forms", "BOUND_SECRET": "the-secret-of-bound"}
APPS = {"flask": 'flask = "host:create_app"', "django": 'django = "host"'}

_GUNICORN = "gunicorn --no-control-socket --bind 127.0.0.1:{port}"
_FLASK, _DJANGO = f"{_GUNICORN} host:create_app()", f"{_GUNICORN} django.core.wsgi:get_wsgi_application()"
SERVERS = {
    "flask-dev": "flask --app host run --port {port}",
    "flask-sync": _FLASK,
    "flask-gthread-preload": f"{_FLASK} --threads 8 --workers 2 --preload",
    "flask-gevent": f"{_FLASK} --worker-class gevent",
    "flask-gevent-preload": f"{_FLASK} --worker-class gevent --preload",
    "django-dev": "django-admin runserver --noreload --pythonpath . 127.0.0.1:{port}",
    "django-sync-preload": f"{_DJANGO} --workers 2 --preload",
    "django-gevent": f"{_DJANGO} --worker-class gevent",
    "django-asgi": f"{_GUNICORN} django.core.asgi:get_asgi_application() --worker-class asgi",
}


class Host(Deployment):
    """The inbox is mounted at /hooks, and learns where the database is from the application alone."""

    def __init__(self, folder, database, server):
        framework = server.partition("-")[0]
        super().__init__(folder, database, config=f"[app]\n{APPS[framework]}\n{PAY}{OTHER_SOURCES}")
        self.server = server
        self.env |= SECRETS | {"HOST_DATABASE": self.env["DATABASE_URL"], "DJANGO_SETTINGS_MODULE": "host"}
        del self.env["DATABASE_URL"]
        shutil.copy(HERE / f"{framework}_host.py", folder / "host.py")
        shutil.copy(HERE / "django_host_urls.py", folder / "host_urls.py")

    def serve(self):
        program, *arguments = SERVERS[self.server].format(port=self.port).split()
        log = self.folder / "host.log"
        self.processes["host"] = Process([self.bin / program, *arguments], log, **self.process_options)
        self.wait_until(lambda: is_listening(self.port))
        return self

    def request(self, method, path, **options):
        return self.http.request(method, self.url + path, **options)

    def post(self, signed, source="pay"):
        return self.request("POST", f"/hooks/webhooks/{source}", body=signed.body, headers=signed.headers)
