def position(order):
    """Where an order sorts. Clients hand this back unchanged."""
    return (order["placed_at"],)
