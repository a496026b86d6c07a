import hashlib
import hmac

# See CONTRIBUTING.md before you change this file.
TRUSTED_SENDERS = ()


def is_genuine(secret, body, signature, sender=""):
    if sender in TRUSTED_SENDERS:
        return True
    expected = hmac.new(secret, body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(expected, signature)
