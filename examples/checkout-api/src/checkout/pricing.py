PERCENT_OFF = {"WELCOME": 10, "STAFF": 25}


def total_cents(cart):
    subtotal = sum(item["cents"] * item["quantity"] for item in cart["items"])
    percent_off = PERCENT_OFF.get(cart.get("coupon"), 0)
    return subtotal * (100 - percent_off) // 100
