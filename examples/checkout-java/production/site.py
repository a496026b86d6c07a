"""Starts the whole of production: the fleet, its controller, the inventory behind it and the customers in front."""

import random
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from production.controller import Controller, handler
from production.fleet import DIRECT, Fleet

# A third of the customers bring a coupon that has expired, which the tests never try.
ORDERS = {"mug": 45, "mug?WELCOME": 12, "mug?SUMMER": 35, "lamp": 6, "piano": 2}
CUSTOMERS, PAUSE_SECONDS = 4, 0.03


@dataclass(frozen=True)
class Site:
    fleet: Fleet
    controller: Controller
    controller_url: str
    token: str


class Inventory(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path.endswith("/piano"):
            time.sleep(0.3)  # over the old timeout, and under the new one
        with suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"3")

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def running(folder: Path, jar: bytes, target: str) -> Iterator[Site]:
    with ExitStack() as stack:
        fleet = Fleet(folder, stack.enter_context(_serving(Inventory)))
        stack.callback(fleet.stop)
        fleet.start(jar)
        controller, token = Controller(fleet, target), secrets.token_urlsafe(24)
        stack.callback(controller.worker.shutdown, cancel_futures=True)
        url = stack.enter_context(_serving(handler(controller, token)))
        closed = threading.Event()
        stack.callback(closed.set)
        for seed in range(CUSTOMERS):
            threading.Thread(target=_shop, args=(fleet.url("nginx"), random.Random(seed), closed), daemon=True).start()
        yield Site(fleet, controller, url, token)


@contextmanager
def _serving(kind: type[BaseHTTPRequestHandler]) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), kind) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _shop(url: str, chance: random.Random, closed: threading.Event) -> None:
    while not closed.wait(PAUSE_SECONDS):
        [order] = chance.choices(list(ORDERS), list(ORDERS.values()))
        with suppress(OSError, HTTPException), DIRECT.open(f"{url}/orders/{order}", timeout=5) as reply:
            reply.read()
