import pytest
from orders import page


@pytest.mark.parametrize("size", [1, 2, 3, 7, 20])
def test_orders_of_the_same_second_each_appear_once(size):
    orders = [{"id": 9 - number, "placed_at": number // 4} for number in range(10)]
    seen, cursor = page(orders, size)
    while cursor is not None and len(seen) < 50:
        found, cursor = page(orders, size, cursor)
        seen += found
    assert sorted(order["id"] for order in seen) == list(range(10))
    assert [order["placed_at"] for order in seen] == [order["placed_at"] for order in orders]


def test_no_orders_give_an_empty_page():
    assert page([], 5) == ([], None)
