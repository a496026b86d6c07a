import hashlib
import hmac

from webhooks import is_genuine


def test_a_prefixed_signature_is_accepted():
    assert is_genuine(b"key", b"paid", "sha256=" + hmac.new(b"key", b"paid", hashlib.sha256).hexdigest())
