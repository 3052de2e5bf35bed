from django.urls import re_path

from webhook_inbox.django import views

app_name = "webhook_inbox"
# With or without the last slash, since a provider follows no redirect.
urlpatterns = [re_path(r"^webhooks/(?P<source>[^/]+)/?\Z", views.receive, name="receive")]
