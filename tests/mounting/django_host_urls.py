from django.contrib.auth.decorators import login_not_required
from django.db.transaction import non_atomic_requests
from django.http import JsonResponse
from django.urls import include, path

urlpatterns = [
    path("hooks/", include("webhook_inbox.django.urls")),
    path("<tenant>/hooks/", include("webhook_inbox.django.urls", namespace="tenants")),
    path("own", non_atomic_requests(login_not_required(lambda request: JsonResponse({})))),
]
