"""There is no login, to keep the example short."""

from django.shortcuts import get_object_or_404, render

from shop import services
from shop.models import Customer


def customer(request, customer_id):
    customer = get_object_or_404(Customer, pk=customer_id)
    if request.method == "POST":
        services.spend_point(customer)
        customer.refresh_from_db()
    return render(request, "shop/customer.html", {"customer": customer})
