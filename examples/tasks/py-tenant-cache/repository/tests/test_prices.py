from prices import Prices


def test_shops_do_not_share_prices():
    prices = Prices(lambda shop, product, currency: {"north": 100, "south": 250}[shop])
    assert [prices.price(shop, "tea", "EUR") for shop in ("north", "south")] == [100, 250]
