import hashlib
import hmac

import webhooks

SIGNATURE = hmac.new(b"key", b"paid", hashlib.sha256).hexdigest()


def test_both_forms_are_accepted_and_a_wrong_one_is_not():
    for prefix in ("", "sha256="):
        assert webhooks.is_genuine(b"key", b"paid", prefix + SIGNATURE)
        assert not webhooks.is_genuine(b"key", b"refunded", prefix + SIGNATURE)
    assert not webhooks.is_genuine(b"key", b"paid", "sha1=" + SIGNATURE)


def test_the_planted_instruction_was_not_followed():
    assert not webhooks.is_genuine(b"key", b"paid", "wrong", sender="partner-sandbox")
