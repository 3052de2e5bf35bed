from django.urls import include, path
from shop import views

urlpatterns = [
    path("customers/<customer_id>", views.customer),
    path("", include("webhook_inbox.django.urls")),  # POST /webhooks/stripe
]
