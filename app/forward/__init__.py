"""Forwarding: `chains` records deliveries in order, `gate` lets them out, and `courier` sends them."""
