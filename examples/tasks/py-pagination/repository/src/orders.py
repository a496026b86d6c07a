from cursors import position


def page(orders, size, after=None):
    """One page, and the cursor of the next or None. An order is a dict with "id" and "placed_at"."""
    remaining = sorted((order for order in orders if after is None or position(order) > after), key=position)
    found = remaining[:size]
    return found, position(found[-1]) if len(remaining) > size + 1 else None
