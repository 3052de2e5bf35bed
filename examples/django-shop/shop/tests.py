from django.test import TestCase

from shop import services
from shop.models import Customer


class OrderTests(TestCase):
    fixtures = ("customers",)

    def test_an_order_earns_points(self):
        services.place_order(Customer.objects.get(), "in_1", cents=50)
        self.assertContains(self.client.get("/customers/cus_1"), "has 2 points")
