"""A small production for checkout-java, all on loopback."""
