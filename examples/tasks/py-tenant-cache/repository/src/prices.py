class Prices:
    def __init__(self, fetch):
        self._fetch, self._cache = fetch, {}

    def price(self, shop, product, currency):
        if product not in self._cache:
            self._cache[product] = self._fetch(shop, product, currency)
        return self._cache[product]

    def changed(self, shop, product):
        """A shop has set a new price, in every currency."""
        self._cache.pop(product, None)
