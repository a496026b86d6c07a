def split(refund, payments):
    """Each payment's share of the refund, in cents, in proportion to its amount."""
    paid = sum(payments)
    if not 0 <= refund <= paid:
        raise ValueError("a refund lies between nothing and what was paid")
    if refund == 0:
        return [0] * len(payments)
    return [int(refund * payment / paid) for payment in payments]
