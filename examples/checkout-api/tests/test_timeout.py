import io
import urllib.request

import pytest
from checkout.app import handler

CART = {"items": [{"sku": "kettle", "cents": 4000, "quantity": 1, "scarce": True}], "coupon": "WELCOME"}


def answer_after(monkeypatch, milliseconds):
    """Compares the timeout with the delay instead of sleeping, so that a busy machine cannot change the result."""

    def urlopen(url, body, timeout):
        if timeout * 1000 < milliseconds:
            raise TimeoutError(f"inventory needs {milliseconds} ms; the client gave up after {timeout * 1000:g} ms")
        return io.BytesIO(b'{"reservation": "r-1"}')

    monkeypatch.setattr(urllib.request, "urlopen", urlopen)


def test_fast_downstream(monkeypatch):
    answer_after(monkeypatch, 50)
    assert handler(CART, None) == {"total_cents": 3600, "reservations": ["r-1"]}


def test_slow_downstream(monkeypatch):
    answer_after(monkeypatch, 350)
    assert handler(CART, None)["reservations"] == ["r-1"]


def test_stalled_downstream(monkeypatch):
    answer_after(monkeypatch, 2000)
    with pytest.raises(TimeoutError):
        handler(CART, None)
