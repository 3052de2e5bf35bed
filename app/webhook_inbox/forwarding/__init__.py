"""Forwarding: `chains` records forwards in order, `limiter` lets them out, and `sender` sends them."""
