"""An OpenID Connect provider on loopback. It checks what a real one checks, and tests choose what it issues."""

import base64
import hashlib
import json
import secrets
import threading
import time
from contextlib import contextmanager
from functools import cache
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa


@contextmanager
def serving(answer):
    """Serves `answer(method, url, headers, body) -> (status, header pairs, text)`, and yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def serve(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, text = answer(self.command, urlsplit(self.path), self.headers, body)
            self.send_response(status)
            for pair in headers:
                self.send_header(*pair)
            self.end_headers()
            self.wfile.write(text.encode())

        do_GET = do_HEAD = do_POST = do_PUT = serve

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@cache
def key(name):
    return rsa.generate_private_key(65537, 2048)


class Issuer:
    def __init__(self):
        self.url, self.codes, self.sign_outs = "", {}, []
        self.claims, self.metadata, self.user_info = {}, {}, {}  # a claim set to None is left out
        self.client_secret, self.key_id = None, "first"
        self.sign = lambda claims: jwt.encode(claims, key(self.key_id), "RS256", {"kid": self.key_id})

    def answer(self, method, url, headers, body):
        fields = dict(parse_qsl(body.decode() or url.query))
        match url.path:
            case "/.well-known/openid-configuration":
                names = ("authorization_endpoint", "token_endpoint", "userinfo_endpoint", "end_session_endpoint")
                found = {name: f"{self.url}/{name.split('_')[0]}" for name in (*names, "jwks_uri")}
                return _json({"issuer": self.url} | found | self.metadata)
            case "/jwks":
                public = jwt.algorithms.RSAAlgorithm.to_jwk(key(self.key_id).public_key(), as_dict=True)
                return _json({"keys": [public | {"kid": self.key_id, "use": "sig"}]})
            case "/authorization" if method != "POST":
                hidden = "".join(f'<input type=hidden name="{k}" value="{escape(v)}">' for k, v in fields.items())
                form = f"{hidden}<input name=username><input name=password><button>Sign in</button>"
                return 200, [("Content-Type", "text/html")], f"<form method=post action=/authorization>{form}</form>"
            case "/authorization":
                self.codes[code := secrets.token_hex(8)] = fields
                query = urlencode({"code": code, "state": fields["state"]})
                return 302, [("Location", f"{fields['redirect_uri']}?{query}")], ""
            case "/token":
                return self._token(fields, headers)
            case "/userinfo":
                return _json({"sub": headers["Authorization"].removeprefix("Bearer ")} | self.user_info)
            case "/end" | "/logout":
                self.sign_outs.append(fields)
                return 302, [("Location", fields.get("post_logout_redirect_uri") or fields["logout_uri"])], ""
        return 404, [], ""

    def _token(self, fields, headers):
        asked = self.codes.pop(fields["code"], None)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(fields["code_verifier"].encode()).digest()).rstrip(b"=")
        if not asked or (asked["code_challenge"], asked["redirect_uri"]) != (
            challenge.decode(),
            fields["redirect_uri"],
        ):
            return _json({"error": "invalid_grant"}, 400)
        basic = dict(parse_qsl(base64.b64decode(headers.get("Authorization", "")[6:]).decode().replace(":", "=")))
        if self.client_secret != basic.get(asked["client_id"], fields.get("client_secret")):
            return _json({"error": "invalid_client"}, 401)
        now, email = int(time.time()), asked["username"]
        claims = {"iss": self.url, "aud": asked["client_id"], "sub": f"id-{email}", "iat": now, "exp": now + 300}
        claims |= {"nonce": asked["nonce"], "email": email, "email_verified": True} | self.claims
        token = self.sign({name: value for name, value in claims.items() if value is not None})
        return _json({"id_token": token, "access_token": claims["sub"], "token_type": "Bearer"})


def _json(document, status=200):
    return status, [("Content-Type", "application/json")], json.dumps(document)
