"""Service code that knows nothing of webhooks."""

from django.db import transaction
from django.db.models import F

from shop import tasks
from shop.models import Customer, Order

CENTS_PER_POINT = 25


@transaction.atomic
def place_order(customer, invoice, cents):
    order = Order.objects.create(customer=customer, invoice=invoice, cents=cents)
    Customer.objects.filter(pk=customer.pk).update(points=F("points") + cents // CENTS_PER_POINT)
    transaction.on_commit(lambda: tasks.tell_staff.delay(order.pk))


def spend_point(customer):
    Customer.objects.filter(pk=customer.pk, points__gt=0).update(points=F("points") - 1)
