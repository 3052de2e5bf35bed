from django.db import models


class Customer(models.Model):
    # Stripe's customer ID.
    id = models.CharField(primary_key=True, max_length=255)
    email = models.EmailField()
    points = models.PositiveIntegerField(default=0)


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.PROTECT)
    invoice = models.CharField(max_length=255, db_index=True)
    cents = models.PositiveIntegerField()
