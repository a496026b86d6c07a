"""The client library of the inventory service."""

import json
import urllib.request

MAX_TIMEOUT_MS = 250


class InventoryClient:
    def __init__(self, url, timeout_ms):
        self.url = url
        self.timeout_ms = min(timeout_ms, MAX_TIMEOUT_MS)

    def reserve(self, sku, quantity):
        body = json.dumps({"sku": sku, "quantity": quantity}).encode()
        with urllib.request.urlopen(f"{self.url}/reservations", body, timeout=self.timeout_ms / 1000) as reply:
            return json.load(reply)["reservation"]
