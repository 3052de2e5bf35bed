"""The dashboard, the API and the metrics: an application of their own, so deliveries pay nothing for them."""
