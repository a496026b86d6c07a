from orders import page


def test_a_last_single_order_gets_its_page():
    orders = [{"id": number, "placed_at": number} for number in range(3)]
    _, cursor = page(orders, 2)
    assert cursor is not None
    assert page(orders, 2, cursor) == ([orders[2]], None)
