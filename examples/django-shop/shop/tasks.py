from celery import shared_task
from django.core.mail import send_mail

from shop.models import Order


@shared_task
def send_receipt(invoice):
    order = Order.objects.get(invoice=invoice)
    send_mail(f"Receipt for {invoice}", f"You paid ${order.cents / 100:.2f}.", None, [order.customer.email])


@shared_task
def tell_staff(order_id):
    order = Order.objects.get(pk=order_id)
    send_mail(f"New order for {order.invoice}", f"From {order.customer.email}.", None, ["staff@example.com"])
