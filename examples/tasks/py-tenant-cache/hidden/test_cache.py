from itertools import count

from prices import Prices


def test_each_shop_product_and_currency_is_fetched_once():
    fetches = count()
    prices = Prices(lambda *_: next(fetches))
    asked = [("a", "tea", "EUR"), ("a", "tea", "USD"), ("b", "tea", "EUR"), ("a:b", "c", "EUR"), ("a", "b:c", "EUR")]
    assert [prices.price(*each) for each in asked * 2] == [0, 1, 2, 3, 4] * 2


def test_a_change_drops_that_shops_price_in_every_currency():
    fetches = count()
    prices = Prices(lambda *_: next(fetches))
    before = [prices.price("a", "tea", currency) for currency in ("EUR", "USD")]
    prices.changed("a", "tea")
    assert not {prices.price("a", "tea", currency) for currency in ("EUR", "USD")} & set(before)
